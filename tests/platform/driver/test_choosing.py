"""`--require` and `--folds`."""

from dataclasses import replace
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from medsweep.journal.status import read_state
from medsweep.pages.blocks import Chart, Table
from medsweep.report import front
from medsweep.space.goal import Bound, Goal
from medsweep_datasets.folds import fold_of
from medsweep_models import Score
from tests import tiny


class Weighed(tiny.TinyTrial):
    """A larger rate lowers the error, and makes the weights larger."""

    def score(self, split):
        score = super().score(split)
        return replace(score, metrics={**score.metrics, "size": self.network.weight.norm().item()})


WEIGHED = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.RECIPE, build=Weighed, inference=None))
GRID = "--set=rate=tune.grid_search([0.0003, 0.002, 0.004, 0.008, 0.016, 0.03])"


def test_the_winner_is_the_best_of_those_that_meet_the_bound(run_sweep, home):
    run_sweep(GRID, "--name=free", "--no-test", sweep=WEIGHED)
    free = home.status("free")
    limit = free["results"]["validation"]["winner"]["metrics"]["size"] / 2
    output = run_sweep(GRID, "--name=bound", "--require", f"size<={limit}", sweep=WEIGHED)

    state, bound = read_state("bound"), home.status("bound")
    assert bound["results"]["validation"]["winner"]["metrics"]["size"] <= limit
    assert bound["winner"]["config"]["rate"] < free["winner"]["config"]["rate"]
    means = [[fmean(t.metrics[m] for t in seeds) for m in ("error", "size")] for seeds in state.confirmations.values()]
    assert fmean(state.winner_scores("validation")) == pytest.approx(min(e for e, size in means if size <= limit))
    assert "On test, the winner meets size<=" in output
    _, chart, table = front.section(state)
    assert isinstance(chart, Chart) and isinstance(table, Table) and table.rows
    chart.draw(Figure(layout="constrained"))


def test_a_bound_that_nothing_meets_or_that_names_no_metric_gives_no_winner(run_sweep, home):
    output = run_sweep("--name=s", "--require=size<0", "--trials=3", sweep=WEIGHED, status=1)
    assert "no finalist meets size<0.0. The nearest" in output and not home.status("s")["winner"]
    assert "Did you mean size?" in run_sweep("--name=t", "--require=Size<1", sweep=WEIGHED, status=2)
    assert home.status("t") is None


def test_a_sweep_that_just_missed_its_bound_continues_with_more_steps(run_sweep, home):
    flags = ["--name=s", "--set=rate=0.001", "--trials=1", "--confirm=0", "--no-test"]
    run_sweep(*flags, "--name=free", sweep=WEIGHED)
    flags.append(f"--require=size>{home.status('free')['results']['validation']['winner']['metrics']['size']}")
    run_sweep(*flags, sweep=WEIGHED, status=1)
    assert "On validation, the winner meets size>" in run_sweep(*flags, "--steps=40", sweep=WEIGHED)


class Shrinking(tiny.TinyTrial):
    """The error falls with the rate and the steps, and so does the size."""

    def step(self):
        self.steps += 1
        return {"loss": 0.0}

    def score(self, split):
        left = 1 - self.config.rate * self.steps / (self.steps + 3)
        return Score({"error": left, "size": left})


@pytest.mark.parametrize("scheduler", ["delayed", "stopping"])
def test_a_bound_that_only_late_steps_break_is_foreseen(run_sweep, home, scheduler):
    sweep = replace(WEIGHED, recipe=replace(WEIGHED.recipe, build=Shrinking, paper=None, baselines=()))
    flags = ["--set=rate=tune.uniform(0.1, 0.9)", "--trials=40", "--confirm=0", f"--scheduler={scheduler}"]
    run_sweep("--name=s", *flags, "--require=size>=0.5", "--no-test", sweep=replace(sweep, space={}))
    assert 0.5 <= home.status("s")["winner"]["validation"] < 0.6


scores = st.fixed_dictionaries({"error": st.integers(-9, 9).map(lambda n: n * 1e6), "size": st.integers(-3, 3)})


@given(scores, scores)
def test_scores_that_meet_a_bound_come_first_and_the_others_by_their_distance(first, second):
    def expected(one):
        return (True, -one["error"]) if one["size"] >= 1 else (False, one["size"])

    goal = Goal("error", "min", [Bound.of(" size >= 1e0")])
    assert (goal.merit(first) > goal.merit(second)) == (expected(first) > expected(second))


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_the_front_holds_exactly_the_points_that_no_other_beats(points):
    unbeaten = {(a, b) for a, b in points if not any(c >= a and d <= b for c, d in points - {(a, b)})}
    assert set(front.pareto_front({point: point for point in points}, 1, -1)) == unbeaten


@pytest.mark.parametrize("flags", [[], pytest.param(["--workers=2"], marks=pytest.mark.ray)])
def test_folds_choose_the_winner_which_alone_trains_on_fresh_seeds(run_sweep, home, icu_data, flags):
    output = run_sweep("--name=s", "--folds=3", "--trials=4", "--confirm=2", *flags)
    status, means = home.status("s"), {}
    for trial in status["folds"]:
        assert trial["score"] == pytest.approx(tiny.error_after(trial, fold_of(icu_data, *trial["fold"]), "validation"))
        means[trial["candidate"]] = means.get(trial["candidate"], 0) + trial["score"] / 3
    best = min(means, key=means.get)
    assert len(status["folds"]) == 9 and status["winner"]["trial"] == best and "error over 3 folds" in output
    assert sorted(trial["candidate"] for trial in status["confirmations"]) == ["paper"] * 2 + [best] * 2
    assert not list(home.sweep_folder("s").glob("checkpoints/*fold*/*"))
    run_sweep("--name=s", "--trials=4", "--confirm=2", *flags)
    assert home.status("s") == status
