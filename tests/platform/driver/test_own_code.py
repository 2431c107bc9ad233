"""Sweeps of a user's own training code: what makes them the same, and what is said before they train."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from ray import tune
from torch import nn

from medsweep import Budget, Sweep
from medsweep.plan.build import make_plan
from medsweep.plan.identity import identity_of
from medsweep.plan.options import Options
from medsweep_datasets import InputError
from medsweep_models import Score
from tests import tiny
from tests.models.own import datasets
from tests.models.own.test_optimisers import OPTIMISERS
from tests.test_layout import ROOT


def sweep_of(**parts):
    recipe, space = replace(datasets.recipe_with(**parts), inference=None), {"learning_rate": tune.uniform(0.01, 0.1)}
    return Sweep(recipe, None, space, {"full": Budget(trials=2, steps=4, first_rung=2, finalists=1, seeds=0)})


def test_a_sweep_without_shards_resumes_until_its_data_changes(home, tmp_path, capsys):
    def examples(data, split):
        return datasets.Images(split, sides=np.load(tmp_path / "sides.npy").tolist())

    sweep, names = sweep_of(examples=examples), []
    for side in (6, 6, 7):
        np.save(tmp_path / "sides.npy", [side])
        names.append(sweep.run(in_process=True).name)
    said = capsys.readouterr().out
    assert names[0] == names[1] != names[2] and f"It differs from {names[0]} in: the data digest" in said
    assert "does not read" not in said and "A sample identifies" not in said
    assert "10 / 6 / 4 patients" in said and "Its examples are read batch by batch." in said
    for options, message in (({"data": "demo"}, "--data does not apply"), ({"folds": 2}, "--folds needs shards")):
        with pytest.raises(InputError, match=message):
            sweep.run(in_process=True, **options)


def test_a_schedule_is_neither_continued_nor_reused_at_another_length(home):
    sweep = sweep_of(optimiser=OPTIMISERS["cosine"])
    short = sweep.run(in_process=True, steps=4, search="random")
    for preset in (sweep.presets["full"], replace(sweep.presets["full"], first_rung=1)):  # the second has the same rung
        longer = replace(sweep, presets={"full": preset}).run(in_process=True, steps=8, search="random")
        assert longer.name != short.name
        assert not any("reused_from" in run.data.tags for run in home.runs(longer.name).values())


def test_weights_that_a_network_loads_are_part_of_the_identity(home, tmp_path):
    def network(config, shape):
        made = datasets.network(config, shape)
        made[0].weight.data = torch.from_numpy(np.load(tmp_path / "weights.npy"))
        return made

    def source(seed):
        np.save(tmp_path / "weights.npy", np.random.default_rng(seed).random((3, 1, 3, 3), np.float32))
        return identity_of(make_plan(sweep_of(network=network), Options()))["source"]

    assert source(0) == source(0) != source(1)
    recipe = datasets.recipe_with()
    assert recipe.loaded_weights([datasets.Config()], recipe.survey(datasets.Config())) == set()


def test_so_are_its_buffers_a_teacher_that_the_loss_runs_and_targets_beside_shards(icu_data):
    def hashes(scale=2.0, teacher=2.0, last_label=2.0):
        def network(config, shape):
            made = nn.Linear(2, 1)
            made.register_buffer("scale", torch.tensor([1, scale]))
            return made

        def loss(network, config, x, y):
            taught = nn.Linear(2, 1, bias=False)
            taught.weight.data = torch.tensor([[1, teacher]])
            return (network(x) - taught(x)).square().mean()

        def examples(data, split):
            labels = np.zeros(len(ids := data.manifest.splits[split]))
            labels[-1] = last_label * (split == "train")
            return ids, np.ones((len(ids), 2)), labels

        recipe = datasets.recipe_with(network=network, loss=loss, examples=examples)
        return frozenset(recipe.loaded_weights([datasets.Config()], icu_data))

    assert len({hashes(), hashes(), hashes(scale=3), hashes(teacher=3), hashes(last_label=3)}) == 4


def arrays(ids):
    return lambda data, split: (ids[split], np.ones((2, 1, 6, 6)), np.ones((2, 1, 6, 6)))


def one_cycle(network, config, steps):
    sgd = torch.optim.SGD(network.parameters(), 0.1)
    return sgd, torch.optim.lr_scheduler.OneCycleLR(sgd, 0.1, total_steps=steps - 1)


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        ({"examples": arrays({"train": [1, 2], "validation": [3, 4], "test": [2.0, 5.0]})}, {}, "train split too"),
        ({"examples": arrays({"train": [1, np.nan]})}, {}, "id that is missing"),
        ({"examples": lambda data, split: [(split, np.ones(2), None)]}, {}, "hold ndarray, NoneType"),
        (
            {
                "examples": arrays({split: [f"MRN {split}"] * 2 for split in datasets.PATIENTS}),
                "score": lambda logits, mask, patients: {"error": 1, f"of {patients[0]}": 1},
            },
            {},
            "names a metric after a patient",
        ),
        ({"loss": lambda *given: datasets.loss(*given).detach()}, {}, "a loss with no gradient"),
        ({"optimiser": one_cycle}, {}, "a schedule of 3 steps, and a trial has 4"),
        ({}, {"set": {"precision": "16-mixed"}}, "precision is float32, bfloat16"),
    ],
)
def test_what_would_mislead_or_fail_later_is_refused(home, parts, options, message):
    with pytest.raises(InputError, match=message) as raised:
        sweep_of(**parts).run(in_process=True, **options)
    assert "MRN" not in str(raised.value)


def test_a_swept_setting_that_nothing_reads_is_named_and_a_sampler_may_list_a_splits_rows(home, capsys):
    def examples(data, split):
        rows = {"train": [*range(8)], "validation": np.arange(8, 14), "test": range(14, 20)}[split]
        return torch.utils.data.DataLoader(datasets.Images("train"), 4, sampler=rows)

    def loss(*given):
        return {"loss": (total := datasets.loss(*given)), "plain": total.item()}

    sweep = sweep_of(examples=examples, loss=loss, optimiser=lambda network, *_: torch.optim.SGD(network.parameters()))
    sweep.run(in_process=True)
    said = capsys.readouterr().out
    assert "does not read learning_rate" in said and "4 / 3 / 3 patients" in said


def unreadable(data, split):
    return float("Mrs " + "Smith")


@pytest.mark.parametrize(
    ("parts", "line", "message"),
    [
        ({"network": lambda config, shape: nn.Linear(5, 1)}, "network(image)", "shapes cannot be multiplied"),
        ({"score": lambda logits, mask: logits.argmaxx(1)}, "argmaxx(1)", "has no attribute 'argmaxx'"),
        (
            {"examples": lambda data, split: datasets.Images({"train": "train"}[split])},
            "[split]",
            "KeyError: 'validation'",
        ),
        ({"examples": unreadable}, "return float(", "ValueError. Its message may quote a patient."),
    ],
)
def test_a_mistake_is_named_at_the_users_line_before_training(home, capsys, parts, line, message):
    with pytest.raises(InputError) as raised:
        sweep_of(**parts).run(in_process=True)
    text = str(raised.value)
    file, number = re.findall(r"(?m)^(\S+), line (\d+), in", text)[-1]
    assert line in Path(file).read_text().splitlines()[int(number) - 1] and line in text and message in text
    assert "Mrs Smith" not in text and "Searching" not in capsys.readouterr().out
    assert ("Mrs Smith" in Path(text.rpartition(" ")[2]).read_text()) == ("patient" in message)


def test_a_configuration_that_fails_alone_does_not_stop_the_sweep_and_a_counter_is_noticed(home, capsys):
    class Counting(nn.Conv2d):
        calls = 0

    def loss(network, config, image, mask):
        network.calls += 1 // (config.batch_size - first)
        return network.calls * datasets.loss(network, config, image, mask)

    sweep = sweep_of(network=lambda *_: Counting(1, 1, 1), loss=loss)
    sweep, first = replace(sweep, space={"batch_size": tune.grid_search([2, 3])}, search="random"), 2
    sweep.run(in_process=True)
    said = capsys.readouterr().out
    assert "fails in some configurations" in said and "would not go on from a checkpoint as it was" in said


def test_arrays_rare_terms_and_similar_names_all_reach_mlflow(run_sweep, home):
    class Varied(tiny.TinyTrial):
        def step(self):
            return super().step() | ({"penalty": float(self.steps)} if self.steps % 5 == 0 else {})

        def score(self, split):
            others = {"dice": np.array([0.7, 0.8]), "sens(p>0.5)": 1, "sens(p<0.5)": 2, "a.b": 3, "a b": 4}
            return Score(super().score(split).metrics | others)

    sweep = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.UNREGISTERED_SWEEP.recipe, build=Varied))
    run_sweep("--name=s", "--trials=1", "--steps=216", "--confirm=0", "--no-test", sweep=sweep)
    (trial,) = home.status("s")["trials"]
    assert home.history(trial["run_id"], "penalty") == [(step, step) for step in range(5, 216, 5)]
    metrics = home.runs("s")[trial["run_id"]].data.metrics
    assert sorted(value for key, value in metrics.items() if key.startswith("validation/")) == [0.7, 0.8, 1, 2, 3, 4]
    with pytest.raises(InputError, match="The metric report must be a number"):
        Score({"report": "fine"})


SCRIPT = """\
from __future__ import annotations
import sys
from dataclasses import dataclass, replace
sys.path[:0] = {folders!r}
from lab_helpers import Trial
from tests import tiny

OFFSET = 0.0

@dataclass
class Wrapper:
    run: Later
    settings: dict

    def predict(self, rows: Later) -> Later:
        return self.run(rows) + OFFSET

def inference(trial):
    return replace(tiny.inference(trial), wrapper=Wrapper)

replace(tiny.SWEEP, recipe=replace(tiny.RECIPE, build=Trial, inference=inference)).main()
"""


@pytest.mark.ray
def test_a_script_may_extend_its_path_and_hold_its_own_wrapper(make_home, hirid_folder, tmp_path):
    for folder in ("lab", "study"):
        (tmp_path / folder).mkdir()
    (tmp_path / "lab/lab_helpers.py").write_text("from tests import tiny\nclass Trial(tiny.TinyTrial): ...\n")
    (tmp_path / "study/sweep.py").write_text(SCRIPT.format(folders=[str(tmp_path / "lab"), str(ROOT)]))
    home, flags = make_home(), ["--trials=1", "--steps=1", "--confirm=0", "--name=s", "--max-devices=1"]
    home.run(sys.executable, "sweep.py", "--data", hirid_folder, *flags, cwd=tmp_path / "study")
    (model,) = home.sweep_folder("s").glob("models/*/model.py")
    assert "OFFSET = 0.0" in model.read_text() and "lab_helpers" not in model.read_text()


def test_a_wrapper_that_no_model_can_hold_is_refused_before_training(run_sweep):
    class Local: ...

    recipe = replace(tiny.RECIPE, inference=lambda trial: replace(tiny.inference(trial), wrapper=Local))
    said = run_sweep(sweep=replace(tiny.SWEEP, recipe=recipe), status=2)
    assert "Define the wrapper Local at the top level" in said and "Searching" not in said
