import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from medsweep.pages.significance import Difference, corrected, holm, welch
from medsweep_models.metrics.bootstrap import PairedError


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(2, 6))
def test_seeds_alone_give_scipys_welch_test(seed, ours, theirs):
    random = np.random.default_rng(seed)
    first, second = random.normal(1, 2, ours), random.normal(0, 1, theirs)
    found, expected = welch(first.tolist(), second.tolist()), stats.ttest_ind(first, second, equal_var=False)
    assert (found.p, found.low, found.high) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_a_baseline_without_seeds_is_a_constant():
    found = welch([1.0, 2.0, 4.0], [0.5], theirs_is_seeded=False)
    assert found.p == pytest.approx(stats.ttest_1samp([1, 2, 4], 0.5).pvalue)
    assert welch([1.0, 1.0], [1.0, 1.0]).p == 1
    assert welch([1.0, 1.0], [0.0, 0.0]).p < 1e-12


def test_the_margins_of_seeds_and_patients_add_in_squares_and_p_agrees_with_the_interval():
    assert welch([3.0, 3.0], [0.0, 0.0], patient_error=2).p == pytest.approx(2 * stats.norm.sf(1.5))
    assert welch([3.0, 3.0], [0.0, 0.0], 2, 14).p == pytest.approx(2 * stats.t(14).sf(1.5))
    seeds, patients = [1.0, 2.0, 3.0], PairedError(1.5, 14)
    found = welch(seeds, [0.0], *patients, theirs_is_seeded=False)
    assert found.high - 2 == pytest.approx(np.hypot(4.3027 / 3**0.5, 2.1448 * 1.5), rel=1e-4)
    assert welch(seeds, [found.low], *patients, theirs_is_seeded=False).p == pytest.approx(0.05)


def test_one_seed_or_too_few_patients_give_no_p():
    for ours, theirs in (([9.0], [0.0, 0.1]), ([9.0, 9.1], [0.0])):
        found = welch(ours, theirs, 0.01, 99)
        assert (found.p, found.low, found.why_no_p[:8]) == (None, None, "one seed")
    assert welch([9.0, 9.0], [0.0, 0.0], *PairedError(why_not="too few")) == Difference(9.0, why_no_p="too few")


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]
    assert corrected([Difference(1, p=0.04), Difference(1), Difference(1, p=0.01)]) == [0.04, None, 0.02]
