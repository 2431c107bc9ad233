"""Short runs of benchmarks/coverage.py. Each bound leaves room for the noise of so few runs."""

from functools import partial

import numpy as np
import pytest

from benchmarks import coverage
from medsweep.comparison import tables
from medsweep.comparison.results import Result


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("metric", ["auroc", "average_precision"])
def test_intervals_cover_the_truth_with_four_stays_a_patient(random, metric):
    assert 0.91 <= coverage.rank_coverage(random, metric, 15, 30, 4, 0.8, runs=150) < 1


def test_intervals_cover_a_skewed_mean_at_the_least_sample(random):
    assert 0.92 <= coverage.coverage(coverage.DICE, partial(coverage.dices, random, 10, 1, 0.9), 0.9, runs=500) <= 0.98


@pytest.mark.parametrize(("seeds", "folds"), [(2, 1), (3, 2)])
def test_a_method_seldom_differs_from_itself(random, seeds, folds):
    assert coverage.false_differences(random, coverage.Noise(), seeds, folds, runs=150) <= 0.07


def test_a_report_seldom_shows_a_difference_between_equals(random):
    assert max(coverage.false_verdicts(random, coverage.Noise(), seeds=2, runs=150)) <= 0.07


def compared(random, seeds, patients):
    """The two tables' first rows, for a method that is better by 0.2."""
    noise = coverage.Noise(patients=patients)
    cohort, results = noise.cohort(random), {}
    for method, gain in (("better", 0.2), ("worse", 0)):
        scores = noise.scores(random, *cohort, random.normal(gain, 0.01, seeds))
        results["", method] = Result([coverage.DICE], [scores], "stays")
    scores = tables.scores_table("", "dice", results, dict.fromkeys(results, "none"), {})
    tests = tables.tests_table("", "dice", results, "better")
    return [dict(zip(table.header, table.rows[0], strict=True)) for table in (scores, tests)]


def test_a_true_difference_is_shown_only_with_enough_seeds_and_patients(random):
    _, test = compared(random, seeds=3, patients=15)
    assert test["a difference is"] == "shown"
    assert test["low"] < 0.2 < test["high"]

    _, test = compared(random, seeds=1, patients=15)
    assert (test["p (Holm)"], test["a difference is"], test["why no p"][:8]) == (None, "not shown", "one seed")

    score, test = compared(random, seeds=3, patients=4)
    assert (test["p (Holm)"], "low" in score) == (None, False)
    assert score["why no interval"] == test["why no p"] == "it takes 10 stays, and this sample has 4"
