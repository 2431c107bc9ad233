"""A driver may die after any write."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune

from medsweep.driver.stages.confirm import choose_winner
from medsweep.journal.facts import Learnt, Progressed
from medsweep.journal.state import SweepState
from medsweep.journal.status import status
from medsweep.plan.identity import identify
from medsweep.search.schedulers import SCHEDULERS
from medsweep.search.searchers import SEARCHES
from medsweep.tracking.sweep_run import sweep_run
from medsweep.tracking.trial_run import trial_run
from medsweep.workers.loop import TrainingLoop
from tests.searches import plan_of, search

SPACE = {"x": tune.loguniform(1e-4, 0.1), "kind": tune.choice(["a", "odd"]), "width": tune.randint(1, 9)}
EARLIER = [{"x": x, "kind": "a", "width": 2} for x in (0.02, 0.003, 0.09, 0.0002)]
LESSON = Learnt("earlier", EARLIER, [1, 0.3, -0.3, -1], EARLIER[0], [], 4, 0)


def error(trial, step):
    broken = {"t0002": "diverged", "t0005": "failed"}.get(trial.id)
    return broken or abs(math.log(trial.drawn.config["x"] / 0.01)) + 1 / step


def outcome(facts):
    state = SweepState(facts)
    trials = [(trial.drawn.config, trial.drawn.seed, trial.state, trial.step) for trial in state.trials.values()]
    return trials, choose_winner(state).candidate


@settings(max_examples=30)
@given(st.integers(0, 99), *map(st.sampled_from, (SEARCHES, SCHEDULERS, [1, 1, 4])), st.booleans(), st.floats(0, 1))
def test_any_prefix_is_a_valid_state_that_resumes(icu_data, seed, searcher, scheduler, at_once, is_warm, share):
    plan = plan_of(icu_data, SPACE, 18, searcher, scheduler=scheduler, seed=seed)
    start = [identify(plan), *[LESSON] * is_warm]
    unbroken = search(plan, error, start, at_once)
    for length in range(1, len(unbroken) + 1, 3):
        state = SweepState(unbroken[:length])
        assert list(state.trials) == [f"t{number:04d}" for number in range(len(state.trials))]
        assert sweep_run(state).status == "RUNNING"
        for trial in state.trials.values():
            assert not trial.is_live or trial.checkpoint == trial.step < plan.budget.steps
            assert trial_run(state, trial).state == trial.state

    length = len(start) + round(share * (len(unbroken) - len(start)))
    length += any(isinstance(fact, Progressed) for fact in unbroken[length : length + 1])  # stored with its report
    resumed = search(plan, error, unbroken[:length], at_once)
    assert resumed[:length] == unbroken[:length]
    trials = status(SweepState(resumed))["trials"]
    assert len(trials) == 18
    assert not {"running", "paused"} & {trial["state"] for trial in trials}
    if at_once == 1:
        assert outcome(resumed) == outcome(unbroken)


@pytest.mark.parametrize("pack", [1, 3])
def test_a_warm_sweep_that_is_stopped_with_paused_trials_ends_as_an_unbroken_one(run_sweep, home, monkeypatch, pack):
    flags = ["--no-test", "--confirm=0", "--no-reuse", f"--pack={pack}"]
    run_sweep(*flags, "--name=first", "--trials=6")
    flags += ["--trials=24", "--warm-start", "first"]
    run_sweep(*flags, "--name=unbroken")
    advance, calls, states = TrainingLoop.advance, [], set()

    def stop_three_times(*arguments):
        calls.append(None)
        if len(calls) in (7, 14, 21):
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(TrainingLoop, "advance", stop_three_times)
    for _ in range(3):
        run_sweep(*flags, "--name=broken", status=1)
        states |= {trial["state"] for trial in home.status("broken")["trials"]}
    run_sweep(*flags, "--name=broken")

    assert "paused" in states
    unbroken, broken = ([{**t, "run_id": ""} for t in home.status(name)["trials"]] for name in ("unbroken", "broken"))
    assert broken == unbroken
    home.assert_tracked_once("broken")
