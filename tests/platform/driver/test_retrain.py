"""Weights that were cleaned away or damaged train again, and results stay until the next are whole."""

import itertools
import os
from dataclasses import replace

import pytest
from ray import tune

from medsweep import Budget
from medsweep.journal.retention import clean
from medsweep.journal.segments import read_facts, segment_count
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state, status
from medsweep.space.seeds import confirmation_seed
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import load_score
from medsweep_models import ExactScores
from tests import tiny

BETTER, STEADIER = 0.03, 0.003
SECOND_SEED = confirmation_seed(0, 1)


class Trial(tiny.TinyTrial):
    """The better rate wins on one seed, and loses on two."""

    drift = 0.0  # as between two runs on a GPU
    is_broken = False

    def step(self):
        if self.is_broken:
            raise RuntimeError("planted fault")
        terms = super().step()
        self.network.weight.data += self.drift + (self.config.rate == BETTER and self.seed == SECOND_SEED)
        return terms


REGISTERED = replace(
    tiny.SWEEP,
    recipe=replace(tiny.RECIPE, build=Trial, paper=None, exact=ExactScores(tiny.measure, lambda config: 0)),
    space={"rate": tune.grid_search([STEADIER, BETTER])},
    presets={"full": Budget(trials=2, steps=9, first_rung=9, finalists=2, seeds=1)},
)
UNREGISTERED = replace(REGISTERED, recipe=replace(REGISTERED.recipe, inference=None))


@pytest.fixture
def run(command, hirid_folder):
    def run(*flags, sweep=UNREGISTERED, name="s", exit_status=0):
        finished = command(sweep.main, "tiny.py", "--data", hirid_folder, "--name", name, "--in-process", *flags)
        assert finished.status == exit_status, finished.output
        return status(read_state(name))

    return run


def conclusion(status):
    return status["winner"], status["results"]


def stopping_after(files, unlink):
    count = itertools.count(1)

    def stopping(path, **options):
        unlink(path, **options)
        if str(path).endswith(".safetensors") and next(count) == files:
            raise KeyboardInterrupt

    return stopping


@pytest.mark.slow
def test_a_new_winner_after_clean_trains_again_and_the_results_stay_meanwhile(run, home, monkeypatch):
    first = run(sweep=REGISTERED)
    sweep = sweep_folder("s")
    known = len(read_facts(sweep, segment_count(sweep)))
    clean("s")
    assert sweep.names("checkpoints") == []

    monkeypatch.setattr(Trial, "drift", 0.01)
    second = run("--confirm", 3, sweep=REGISTERED)
    assert [found["winner"]["config"]["rate"] for found in (first, second)] == [BETTER, STEADIER]
    assert second["winner"]["model_uri"].endswith("/2")
    assert read_state("s").exported.reproduced == pytest.approx(second["winner"]["validation"])
    seeds = [trial["score"] for trial in second["confirmations"] if trial["candidate"] == second["winner"]["trial"]]
    assert second["results"]["validation"]["winner"]["values"] == seeds
    home.assert_tracked_once("s")

    facts = read_facts(sweep, segment_count(sweep))
    for length in range(known, len(facts)):  # wherever the driver might have died
        state = SweepState(facts[:length])
        assert status(state)["results"] in (first["results"], second["results"])
        assert state.exported.trial == state.chosen.model_trial

    clean("s")
    monkeypatch.setattr(Trial, "drift", 0.02)
    third = run("--confirm", 3, "--exact-rows", 60, sweep=REGISTERED)
    model = second["winner"]["model_trial"]
    assert third["winner"] == second["winner"]  # a registered model keeps the scores of its own weights
    for split in ("validation", "test"):
        assert load_score(sweep, model, split).metrics["error"] == second["winner"][split]
    assert len(third["exact"]["validation"][second["winner"]["trial"]]["trained"]["scaled"]) == 3


@pytest.mark.slow
def test_clean_stopped_halfway_leaves_a_sweep_that_ends_as_an_uncleaned_one(run, monkeypatch):
    run(name="uncleaned")
    expected = conclusion(run("--confirm", 2, name="uncleaned"))
    for files in (3, 4):  # the third and the fourth are the two copies of the next winner's weights
        name = f"s{files}"
        before = run(name=name)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "unlink", stopping_after(files, os.unlink))
            clean(name)
        assert len(sweep_folder(name).names("checkpoints/t0000-seed0")) == 4 - files
        assert status(read_state(name)) == before
        assert conclusion(run("--confirm", 2, name=name)) == expected


def test_damaged_weights_train_again_for_figures_and_are_not_judged_again(run, home):
    searched = replace(UNREGISTERED, presets={"full": Budget(trials=2, steps=9, first_rung=1, finalists=2)})
    before = run("--no-test", sweep=searched)
    assert [trial["state"] for trial in before["trials"]] == ["completed"] * 2
    for file in (home.sweep_folder("s") / "checkpoints").rglob("*.safetensors"):
        file.write_bytes(file.read_bytes()[:-1] + b"\x55")

    after = run("--no-test", sweep=replace(searched, recipe=replace(searched.recipe, figures=tiny.figures)))
    assert after["trials"] == before["trials"]  # ASHA would now stop the first, whose rival it has seen
    assert sweep_folder("s").names("figures") == ["t0000", "t0001"]
    assert all(sum(report.state == "completed" for report in t.reports) == 2 for t in read_state("s").trials.values())


def test_a_trial_that_fails_to_train_again_costs_no_results(run, monkeypatch):
    before = run()
    clean("s")
    with monkeypatch.context() as patch:
        patch.setattr(Trial, "is_broken", True)
        failed = run("--exact-rows", 60, exit_status=1)
    assert (failed["state"], conclusion(failed)) == ("failed", conclusion(before))
    after = run("--exact-rows", 60)
    assert (after["state"], conclusion(after)) == ("finished", conclusion(before))
