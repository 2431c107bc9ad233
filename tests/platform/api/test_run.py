"""Sweeps from Python."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import ray
import torch

import medsweep
from medsweep.journal.status import read_state, status, sweep_names
from medsweep_datasets import InputError, Shards
from tests import tiny


@pytest.fixture
def run(home, hirid_folder, monkeypatch):
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    return lambda sweep=tiny.UNREGISTERED_SWEEP, **options: sweep.run(data=hirid_folder, in_process=True, **options)


def test_a_result_holds_the_winner_its_trials_and_its_scores_and_loads_again(run, icu_data):
    result = run(tiny.SWEEP, name="s")
    known = status(read_state("s"))
    assert (result.name, result.model_uri) == ("s", "models:/tiny-hirid-simulated/1")
    assert result.config == known["winner"]["config"]
    assert result.trials.to_dict("records") == [
        {
            "trial": t["id"],
            "error": t["score"],
            "rate": t["config"]["rate"],
            **{k: t[k] for k in ("state", "seed", "step")},
        }
        for t in known["trials"]
    ]
    test = result.scores.query("split == 'test'").set_index("model")
    assert test.loc["winner", "error"] == pytest.approx(np.mean(known["results"]["test"]["winner"]["values"]))
    assert test.loc["winner", ["low", "high"]].tolist() == known["results"]["test"]["winner"]["interval"]
    assert test["seeds"].to_dict() == {
        "winner": 3,
        "winner's median seed": 1,
        "paper's configuration": 3,
        "always zero": 1,
    }

    loaded = medsweep.load("s")
    assert loaded.trials.equals(result.trials) and loaded.scores.equals(result.scores)
    model = loaded.load_model()
    score = tiny.score_of(lambda inputs: torch.from_numpy(model.predict(inputs.numpy())), icu_data, "test")
    assert score.metrics["error"] == pytest.approx(test.loc["winner's median seed", "error"])


def test_a_result_shows_as_a_table_in_which_names_stay_text(run):
    baseline = replace(tiny.RECIPE.baselines[0], name="<script>zero")
    sweep = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.UNREGISTERED_SWEEP.recipe, baselines=(baseline,)))
    result = run(sweep, trials=1, confirm=0)
    page = result._repr_html_()
    assert "<table" in page and "&lt;script&gt;zero" in page and "<script>" not in page
    assert f"{result.name} is finished: 1 completed" in repr(result)


def test_keywords_name_the_same_sweep_as_the_flags_and_a_notebook_finds_a_scripts(run, run_sweep, monkeypatch):
    run_sweep("--set", "step_seconds=0", "--seed", 3, "--trials", 2, "--confirm", 0, "--no-test")
    (name,) = sweep_names()
    monkeypatch.delattr("__main__.__file__", raising=False)
    result = run(set={"step_seconds": 0}, seed=3, trials=3, confirm=0, no_test=True)
    assert (result.name, len(result.trials), result.scores["split"].unique().tolist()) == (name, 3, ["validation"])


def test_two_sweeps_in_one_process_leave_it_as_it_was(run):
    threads = threading.active_count()
    torch.set_num_threads(2)
    try:
        first, second = (run(seed=seed, trials=2, confirm=0) for seed in (0, 1))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert sweep_names() == sorted([first.name, second.name])
    assert first.config != second.config
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"trails": 3}, InputError, "Did you mean trials"),
        ({"trials": 0}, InputError, "--trials takes a whole number"),
        ({"seed": 0.5}, InputError, "seed is a whole number"),
        ({"confirm": -1}, InputError, "seeds must be"),
        ({"no_test": "false"}, InputError, "True or False"),
        ({"device": "gpu"}, InputError, "auto, cpu or cuda"),
        ({"search": "grid"}, InputError, "gp, tpe, random or"),
        ({"workers": 2}, InputError, "one device"),
        ({"set": {"rat": 1}}, InputError, "Did you mean rate"),
        ({"time_limit": 90}, InputError, "time_limit is text"),
    ],
)
def test_bad_keywords_raise_before_anything_is_stored(run, options, error, message):
    with pytest.raises(error, match=message):
        run(**options)
    assert sweep_names() == []


def test_a_sweep_that_fails_raises_and_can_be_looked_at(run):
    with pytest.raises(medsweep.SweepError, match="There is no winner"):
        run(name="s", set={"fault": "raise"}, trials=2)
    result = medsweep.load("s")
    assert (result.config, result.model_uri, len(result.scores)) == (None, None, 0)
    assert result.trials["state"].tolist() == ["failed", "failed"]
    with pytest.raises(medsweep.SweepError, match="has no model"):
        result.load_model()


@pytest.mark.slow
def test_an_interrupt_is_raised_again_and_the_same_call_ends_as_if_there_had_been_none(run, home, monkeypatch):
    step, steps = tiny.TinyTrial.step, iter(range(1000))

    def interrupted_once(trial):
        if next(steps) == 40:
            raise KeyboardInterrupt
        return step(trial)

    monkeypatch.setattr(tiny.TinyTrial, "step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(name="s", confirm=0)
    assert status(read_state("s"))["state"] == "interrupted"
    assert 0 < len(medsweep.load("s").trials) < 12
    assert run(name="s", confirm=0).trials.equals(run(name="whole", confirm=0).trials)
    home.assert_tracked_once("s")


def test_main_in_a_notebook_leaves_the_kernels_flags_alone_and_does_not_exit(home, hirid_folder, monkeypatch):
    monkeypatch.setattr("sys.argv", ["/lib/ipykernel_launcher.py", "-f", "kernel.json"])
    with pytest.raises(InputError, match="--data no-such-data"):
        replace(tiny.SWEEP, data="no-such-data").main()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": None}, "seed is a whole number, not None"),
        ({"seed": True}, "seed is a whole number"),
        ({"confirm": "1"}, "confirm is a whole number, not '1'"),
        ({"name": 5}, "name is text"),
        ({"set": [("rate", 8)]}, "KEY=VALUE"),
    ],
)
def test_a_wrong_keyword_is_named(home, hirid_folder, keywords, message):
    with pytest.raises(InputError, match=message):
        tiny.UNREGISTERED_SWEEP.run(data=hirid_folder, **keywords)


def test_what_earlier_cells_left_in_the_shards_cache_or_in_torch_changes_no_result(home, hirid_folder):
    options, used = {"trials": np.int64(1), "confirm": 0, "no_test": True, "in_process": True}, Shards(hirid_folder)
    used.cached(tiny.first_rows, "train")[0].zero_()
    with torch.no_grad():
        found = tiny.UNREGISTERED_SWEEP.run(data=used, name="used", **options)
    assert found.trials.equals(
        tiny.UNREGISTERED_SWEEP.run(data=hirid_folder, name="fresh", no_reuse=True, **options).trials
    )
