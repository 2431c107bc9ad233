import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from medsweep.journal.facts import Drawn, Promoted, Reported
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.search.schedulers import SPARE_PAUSED
from tests.searches import plan_of, search, searched

SPACE = {"x": tune.uniform(0, 1)}


def noisy(seed):
    return lambda trial, step: float(np.random.default_rng([seed, int(trial.id[1:]), step]).random())


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_stopping_gives_tunes_own_verdicts(icu_data, seed):
    facts = search(plan_of(icu_data, SPACE, 30, "random", scheduler="stopping"), noisy(seed), at_once=3)
    asha = ASHAScheduler(metric="error", mode="min", max_t=9, reduction_factor=3)
    for report in (fact for fact in facts if isinstance(fact, Reported) and fact.step < 9):
        asha.on_trial_add(None, trial := SimpleNamespace(trial_id=report.trial))
        action = asha.on_trial_result(None, trial, {**report.metrics, "training_iteration": report.step})
        assert report.state == {"STOP": "pruned", "CONTINUE": "running"}[action]


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_promotion_leaves_no_trial_of_a_rungs_best_third_waiting_and_promotes_no_other(icu_data, seed):
    facts = search(plan_of(icu_data, SPACE, 24, "random", scheduler="promotion"), noisy(seed), at_once=3)
    scores, promoted, last_step, late = {1: {}, 3: {}, 9: {}}, set(), {}, 0
    while not isinstance(facts[-1], Drawn):  # the closing promotions have their own rule
        facts.pop()
    for fact in facts:
        best = {
            (t, rung) for rung in (1, 3) for t in sorted(scores[rung], key=scores[rung].get)[: len(scores[rung]) // 3]
        }
        if isinstance(fact, Drawn):
            assert best <= promoted
        elif isinstance(fact, Reported):
            scores[fact.step][fact.trial], last_step[fact.trial], newest = fact.metrics["error"], fact.step, fact.trial
        elif isinstance(fact, Promoted):
            assert (fact.trial, last_step[fact.trial]) in best
            promoted.add((fact.trial, last_step[fact.trial]))
            late += fact.trial != newest
    assert late


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(1, 60), st.integers(1, 4), st.sampled_from(["promotion", "delayed"]))
def test_few_trials_are_paused_at_once_and_the_best_always_finish(icu_data, seed, trials, finalists, scheduler):
    plan = plan_of(icu_data, SPACE, trials, "random", finalists, scheduler=scheduler, seed=seed)
    facts = search(plan, lambda trial, step: trial.drawn.config["x"], at_once=4)
    state = SweepState(facts[:1])
    for fact in facts[1:]:
        state.apply(fact)
        assert sum(trial.state == "paused" for trial in state.trials.values()) <= 2 * (finalists + SPARE_PAUSED) + 1
    by_truth = sorted(state.trials.values(), key=lambda trial: trial.drawn.config["x"])
    assert Ranking(state).leaders()[:finalists] == by_truth[:finalists]
    assert {trial.state for trial in by_truth[:finalists]} == {"completed"}
    assert all(trial.checkpoint == 0 and trial.state == "pruned" for trial in by_truth if trial.step < 9)


@pytest.mark.parametrize(("scheduler", "completed"), [("stopping", 50), ("delayed", 9)])
def test_by_default_trials_that_come_from_worst_to_best_do_not_all_train(icu_data, scheduler, completed):
    plan = plan_of(icu_data, {"x": tune.grid_search(list(range(50)))}, 50, scheduler=scheduler)
    state = searched(plan, lambda config: -config["x"])
    assert sum(trial.state == "completed" for trial in state.trials.values()) == completed
    assert (Ranking(state).leaders()[0].drawn.config["x"], plan_of(icu_data, SPACE).scheduler) == (49, "delayed")


def test_a_paused_trial_takes_the_place_of_one_that_diverges(icu_data):
    def error(trial, step):
        return "diverged" if trial.id == "t0000" and step == 9 else trial.drawn.config["x"]

    state = SweepState(search(plan_of(icu_data, {"x": tune.grid_search([1, 2, math.pi])}, 3), error))
    assert [trial.state for trial in state.trials.values()] == ["diverged", "completed", "pruned"]
