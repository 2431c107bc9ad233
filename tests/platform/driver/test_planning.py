"""`--dry-run` and `--time-limit`. The clocks are made up: speed belongs in benchmarks."""

import re
from itertools import count
from types import SimpleNamespace

import pytest

from medsweep.driver import deadline, dry_run
from medsweep.driver.deadline import Deadline
from medsweep.journal.status import read_state, sweep_names
from medsweep.plan.options import parse_duration
from medsweep_datasets import InputError


@pytest.mark.ray
def test_a_dry_run_shows_the_sweep_that_would_run_and_stores_nothing(run_sweep, home, monkeypatch):
    (home.path / "mlflow.db").unlink()
    monkeypatch.setattr(dry_run, "TIMED_SECONDS", 0.1)
    flags = ["--trials", 9, "--confirm", 1, "--no-test", "--max-devices", 1, "--set", "step_seconds=0.01"]
    output = run_sweep(*flags, "--dry-run")
    assert "tune.loguniform(0.0001, 0.1)" in output
    assert re.search(r"3 +9 *\n9 +3 *\n27 +1", output)
    assert f"for {9 * 3 + 3 * 6 + 18 + 3 * 27} trial-steps" in output
    assert float(re.search(r"([\d.,]+) ms a trial-step", output)[1].replace(",", "")) >= 10  # what the trial sleeps
    assert (sweep_names(), (home.path / "mlflow.db").exists()) == ([], False)

    run_sweep(*flags)
    (name,) = sweep_names()
    assert name in output
    assert all(f"{trial.drawn.config['rate']:.3g}" in output for trial in read_state(name).search_trials[:5])


def test_a_dry_run_gives_the_error_of_a_recipe_that_cannot_train(run_sweep):
    assert "planted fault" in run_sweep("--dry-run", "--set", "fault=raise", status=1)


@pytest.mark.parametrize(("text", "seconds"), [("2h", 7200), ("1H 30m", 5400), ("1.5d", 129_600), ("90s", 90)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["2", "", "-2h", "2h30", "1:30:00", "2ms", "30s"])
def test_unclear_or_hopeless_durations_are_refused(text):
    with pytest.raises(InputError, match="--time-limit"):
        parse_duration(text)


def test_the_deadline_leaves_room_for_confirmation_and_registration(monkeypatch):
    # A step takes 4 / 8 s. Six confirming trials are two waves of 100 steps: 100 s. The reserve is 60 + 50 s.
    plan = SimpleNamespace(time_limit=1000, confirming_trials=6, budget=SimpleNamespace(steps=100), data=None)
    plan.recipe = SimpleNamespace(readout=None)
    pace = SimpleNamespace(overall=8, most_at_once=4, seconds_watched=700)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: 740))
    assert [Deadline(plan, pace, started=0).has_room_for(steps) for steps in (99, 101)] == [True, False]
    plan.recipe.readout = SimpleNamespace(seconds=lambda data: 20)
    assert [Deadline(plan, pace, started=0).has_room_for(steps) for steps in (59, 61)] == [True, False]


def test_a_sweep_out_of_time_still_concludes_and_only_more_time_extends_it(run_sweep, home, monkeypatch):
    asked = count()
    monkeypatch.setattr(Deadline, "has_room_for", lambda self, steps: not self._plan.time_limit or next(asked) < 8)
    flags = ["--name", "s", "--confirm", 1]
    assert "--time-limit ended the search early" in run_sweep(*flags, "--time-limit", "2h")
    status = home.status("s")
    assert 1 < len(status["trials"]) < 9
    assert {trial["state"] for trial in status["trials"]} <= {"pruned", "completed"}
    assert {trial["state"] for trial in status["confirmations"]} == {"completed"}
    assert (status["state"], status["test_openings"]) == ("finished", 1)

    asked = count()
    run_sweep(*flags, "--time-limit", "2h")
    assert home.status("s") == status
    assert "--time-limit" not in run_sweep(*flags)
    assert len(home.status("s")["trials"]) == 12
