"""A user's network that predicts a stay's outcome."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import load_stays
from medsweep_models import Objective
from tests import ward
from tests.models.own.risk_networks import Config, examples, recipe_with, scoring
from tests.own_table import prepared
from tests.ward import CPU, WINDOW


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Three stays a patient, and half of the last ones are fatal. Some end before or in the window's last step."""
    hours = np.resize([9, WINDOW, 8, 10, 3, 12, 7], 240)
    died = {f"S{stay}": stay % 6 == 2 for stay in range(240)}
    patients = {f"S{stay}": f"P{stay // 3}" for stay in range(240)}
    return ward.shards(tmp_path_factory.mktemp("ward"), ward.rows(240, hours), died, patients)


def padded_examples(data, split):
    stays, steps = load_stays(data, split), np.arange(WINDOW)
    windows = stays.values[np.minimum(stays.starts[:, None] + steps, len(stays.values) - 1)]
    return stays.ids, windows * (steps < stays.lengths[:, None])[..., None], stays.died.astype(float)


@pytest.mark.parametrize("given", [examples, padded_examples])
def test_each_stay_that_is_still_going_is_scored_on_its_own(data, given):
    trial = recipe_with(examples=given).build(Config(), data, 0, CPU)
    stays = load_stays(data, "validation")
    going = stays.lengths > WINDOW
    windows = torch.from_numpy(stays.values[stays.starts[going, None] + np.arange(WINDOW)])
    risk = trial.model.network(windows)[:, -1, 0].detach()

    score = trial.score("validation")
    assert list(score.patients) == np.array(stays.ids)[going].tolist()
    assert len(set(score.patients)) < going.sum() < (stays.lengths >= WINDOW).sum()
    assert score.metrics["auroc"] == pytest.approx(roc_auc_score(stays.died[going], risk))


def test_a_window_that_few_stays_outlast_is_refused(tmp_path):
    hours = np.where(np.arange(60) < 50, WINDOW, 9)
    data = ward.shards(tmp_path, ward.rows(60, hours), {f"S{stay}": stay % 2 == 0 for stay in range(60)})
    with pytest.raises(InputError, match="let `examples` give 5 steps"):
        recipe_with().build(Config(), data, 0, CPU)


@pytest.mark.parametrize("mixing", ["forward", "pooled", "bidirectional"])
def test_the_score_of_an_early_step_sees_no_later_one_in_a_trial_or_a_pack(data, mixing):
    recipe, config = recipe_with(score=scoring(lambda outputs: outputs[:, 2, 1])), Config(mixing=mixing)
    trial, pack = recipe.build(config, data, 0, CPU), recipe.packing.build(config, data, CPU, False)
    pack.add("t", config, 0, None)
    windows = trial.examples("validation").tensors[0].clone()
    windows[:, 3:] = 0
    expected = trial.model.network(windows)[:, 2, 1].detach().double()
    for score in (trial.score("validation"), *pack.score(["t"], "validation")):
        torch.testing.assert_close(score.per_patient["log_odds"], expected, atol=1e-6, rtol=0)


def test_a_label_for_each_step_is_scored_step_by_step_and_not_by_its_stays_mean(tmp_path):
    rows = ward.rows(40).assign(aki=lambda rows: (rows["Temp"] > 37).astype(int))
    rows["minute"] -= 30
    prepared(tmp_path, rows, stay="stay", time="minute", label="aki")
    data = Shards(tmp_path / "shards")

    def steps(data, split):
        stays = load_stays(data, split)
        return np.repeat(stays.ids, stays.lengths), stays.values[:, None], stays.labels

    trial = recipe_with(examples=steps, raw_units=False).build(Config(), data, 0, CPU)
    _, inputs, labels = steps(data, "validation")
    expected = roc_auc_score(labels, trial.model.network(torch.tensor(inputs))[:, 0, 0].detach())
    assert trial.score("validation").metrics["auroc"] == pytest.approx(expected)


def test_a_causal_network_is_scored_in_one_pass(data):
    trial = recipe_with().build(Config(), data, 0, CPU)
    served, passes = trial.served_network(), []
    trial.model.network.register_forward_hook(lambda *call: passes.append(call))
    served(trial.examples("validation").tensors[0])
    assert len(passes) == 1


def test_a_network_that_mixes_the_windows_of_a_batch_is_refused(data):
    with pytest.raises(InputError, match="must not depend on the rest of its batch"):
        recipe_with().build(Config(mixing="across the batch"), data, 0, CPU).score("validation")


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, {"column": "z0", "step": WINDOW - 1}),
        ({"score": scoring(lambda outputs: outputs[:, 2, 1].sigmoid())}, {"column": "z1", "step": 2}),
        (
            {"score": lambda out, died: (out[:, -1, 1] - died.float()) ** 2, "objective": Objective("brier", "min")},
            {"column": "z1", "step": WINDOW - 1},
        ),
        ({"score": scoring(lambda outputs: -outputs[:, -1, 0])}, None),
        ({"score": scoring(lambda outputs: outputs[:, :, 0].mean(1))}, None),
        ({"score": scoring(lambda outputs: outputs[:, -1, 0] + 0.5 * outputs[:, 0, 0])}, None),
    ],
)
def test_the_model_records_which_output_was_scored(data, parts, expected):
    recipe = recipe_with(**parts)
    settings = recipe.inference(recipe.build(Config(), data, 0, CPU)).settings
    assert (settings["scored_output"], settings["probe_steps"]) == (expected, WINDOW)
