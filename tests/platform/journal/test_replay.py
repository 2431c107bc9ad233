"""A driver may die after any fact."""

import contextlib
import math
import random
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medsweep.driver.coordinator import Coordinator
from medsweep.driver.stages.confirm import choose_winner
from medsweep.journal import writer
from medsweep.journal.facts import Reported
from medsweep.journal.segments import read_facts, segment_count, write_segment
from medsweep.journal.state import SweepState
from medsweep.journal.status import status
from medsweep.plan.build import make_plan
from medsweep.plan.identity import identify
from medsweep.plan.options import Options
from medsweep.storage.layout import open_folder
from medsweep.tracking.sweep_run import sweep_run
from medsweep.tracking.trial_run import trial_run
from tests import tiny


@pytest.fixture(scope="module")
def plan(hirid_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "SECONDS_BETWEEN_SEGMENTS", 0)
        plan = make_plan(tiny.SWEEP, Options(data=hirid_folder, trials=14))
        yield plan, identify(plan)


def search(plan, facts, at_once):
    """Goes on from these facts, with a formula in place of training. Gives all facts at the end."""
    with tempfile.TemporaryDirectory() as scratch:
        sweep = open_folder(scratch)
        write_segment(sweep, 0, facts)
        with contextlib.closing(writer.Journal(sweep, facts[0])) as journal:
            coordinator, held, order = Coordinator(plan, journal), [], random.Random(0)
            while held or coordinator.queued:
                while len(held) < at_once and (trial := coordinator.take()):
                    held.append(trial)
                trial = order.choice(held)
                step = next(rung for rung in plan.budget.rungs if rung > trial.step)
                state = "completed" if step == plan.budget.steps else "running"
                error = abs(math.log(trial.drawn.config["rate"] / 0.01)) + 1 / step
                report = Reported(trial.id, step, state, {"loss": [(step, error)]}, {"error": error})
                if trial.id in ("t0002", "t0005"):
                    report = Reported(trial.id, step, "diverged" if trial.id == "t0002" else "failed", error="planted")
                if coordinator.judge(report).state != "running":
                    held.remove(trial)
        return read_facts(sweep, segment_count(sweep))


def outcome(facts):
    state = SweepState(facts)
    return [(t.drawn.config, t.drawn.seed, t.state, t.step) for t in state.trials.values()], choose_winner(
        state
    ).candidate


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from(["random", "tpe"]), st.sampled_from([1, 4]), st.floats(0, 1))
def test_any_prefix_is_a_valid_state_that_resumes(plan, seed, searcher, at_once, share):
    plan, created = replace(plan[0], seed=seed, search=searcher), plan[1]
    unbroken = search(plan, [created], at_once)
    for length in range(1, len(unbroken) + 1):
        state = SweepState(unbroken[:length])
        assert list(state.trials) == [f"t{number:04d}" for number in range(len(state.trials))]
        assert sum(trial.state == "running" for trial in state.trials.values()) <= at_once
        assert sweep_run(state).status == "RUNNING"
        for trial in state.trials.values():
            assert trial.state != "running" or trial.checkpoint == trial.step < plan.budget.steps
            assert trial_run(state, trial).state == trial.state

    kept = unbroken[: 1 + round(share * (len(unbroken) - 1))]
    resumed = search(plan, kept, at_once)
    assert resumed[: len(kept)] == kept
    trials = status(SweepState(resumed))["trials"]
    assert len(trials) == 14
    assert "running" not in {trial["state"] for trial in trials}
    if at_once == 1:
        assert outcome(resumed) == outcome(unbroken)
