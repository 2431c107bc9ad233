import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

from medsweep_models import Objective, Score
from medsweep_models.metrics.auroc import auroc
from medsweep_models.metrics.bootstrap import interval_of, paired_error, patient_interval
from medsweep_models.metrics.resampling import RESAMPLES, over_folds, resample

DICE = Objective("dice", "max")
AUROC = Objective("auroc", "max", lambda stays: auroc(stays["risk"], stays["died"] > 0))


def why_no_interval(*arguments):
    return interval_of(resample(*arguments)).why_not


def scored(ids=None, **columns):
    columns = {name: torch.as_tensor(np.array(column)) for name, column in columns.items()}
    return Score({}, [] if ids is None else [str(id) for id in ids], columns)


def test_the_interval_of_a_mean_matches_the_normal_formula():
    values = torch.randn(900, generator=torch.Generator().manual_seed(1))
    seeds = [Score({}, per_patient={"dice": values + shift}) for shift in (1, 3)]
    middle, half_width = 2 + values.mean().item(), 1.96 * values.std().item() / 30
    assert patient_interval(DICE, seeds) == pytest.approx([middle - half_width, middle + half_width], abs=0.008)


def test_a_small_sample_gets_students_interval():
    values = stats.norm.ppf((np.arange(12) + 0.5) / 12)
    ends = np.mean([patient_interval(DICE, [scored(range(first, first + 12), dice=values)]) for first in range(20)], 0)
    assert ends == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), rel=0.03)


def test_a_skewed_mean_gets_scipys_bca_interval():
    values = np.random.default_rng(0).lognormal(size=150)
    expected = stats.bootstrap([values], np.mean, n_resamples=40_000, rng=0)
    ends = np.mean([patient_interval(DICE, [scored(range(n, n + 150), dice=values)]) for n in range(20)], 0)
    assert ends == pytest.approx(expected.confidence_interval, abs=0.08 * expected.standard_error)


def test_repeating_each_patients_stay_does_not_narrow_the_interval():
    random = np.random.default_rng(0)
    died, order = np.arange(45) < 15, random.permutation(np.repeat(range(45), 4))
    risk = random.normal(size=45) + died
    once = patient_interval(AUROC, [scored(range(45), risk=risk, died=died)])
    assert patient_interval(AUROC, [scored(order, risk=risk[order], died=died[order])]) == pytest.approx(once)


def test_a_statistic_sees_whole_patients_however_many_stays_they_have():
    stays, seen = np.arange(50) % 5 + 1, []
    ids = np.random.default_rng(0).permutation(np.repeat(range(50), stays))
    risk, died = np.random.default_rng(1).normal(size=len(ids)), ids % 2 == 0

    def statistic(columns):
        found = AUROC.statistic(columns)
        seen.extend(zip(columns["entry"].numpy(), found.tolist(), strict=True))
        return found

    score = scored(ids, risk=risk, died=died, entry=range(len(ids)))
    scores = resample(Objective("auroc", "max", statistic), [score]).scores[0].tolist()
    draws = []
    for entries, _ in seen:
        counts, of_patient = np.bincount(entries, minlength=len(ids)), np.bincount(ids[entries], minlength=50) / stays
        assert (counts == of_patient[ids]).all()
        draws.append(of_patient.sum())
    assert draws.count(50) >= RESAMPLES == len(scores)
    for entries, value in seen[::100]:
        assert value == pytest.approx(roc_auc_score(died[entries], risk[entries]))
    assert set(scores) <= {value for _, value in seen}


@pytest.mark.parametrize(
    ("objective", "score", "reason"),
    [
        (DICE, scored([1], dice=[0.416]), "it takes 10 patients, and this sample has 1"),
        (DICE, scored([], dice=[]), "this sample has 0"),
        (DICE, scored(np.arange(90) % 9, dice=np.linspace(0, 1, 90)), "this sample has 9"),
        (DICE, scored(dice=[0.1, 0.5, 0.9] + [np.nan] * 20), "this sample has 3"),
        (DICE, scored(dice=[0.0] * 3 + [1.0] * 50), "15 of each outcome"),
        (DICE, scored(dice=[0.7] * 20), "same score"),
        (DICE, Score({"dice": 0.7}), "no value for single patients"),
        (DICE, scored(range(12), dice=range(20)), "one id for each value"),
        (AUROC, scored(risk=np.arange(99.0), died=np.arange(99) % 40 == 0), "15 of each outcome"),
        (AUROC, scored(risk=np.arange(99.0), died=(np.arange(99) % 40 > 0) * 1.0), "15 of each outcome"),
        (AUROC, scored(np.arange(240) // 4, risk=np.sin(range(240)), died=np.arange(240) < 56), "of each outcome"),
        (AUROC, scored(risk=np.sin(range(44)), died=np.arange(44) >= 22), "it takes 45 patients"),
        (AUROC, scored(risk=np.arange(50.0), died=np.arange(50) >= 25), "same score"),
        (DICE, scored(np.arange(60).clip(max=11), dice=np.sin(range(60))), "a few patients hold most"),
        (AUROC, scored(risk=np.arange(40.0), died=np.zeros(40)), "undefined on 100%"),
    ],
)
def test_a_sample_that_is_too_small_has_no_interval_and_says_why(objective, score, reason):
    assert patient_interval(objective, [score]) is None
    assert reason in why_no_interval(objective, [score])


def test_the_least_sample_has_an_interval_whatever_its_other_columns_hold():
    weighted = Objective("dice", "max", lambda of: (of["dice"] * of["slices"]).sum(-1) / of["slices"].sum(-1))
    score = scored(dice=np.linspace(0.5, 0.9, 10), slices=[1] * 10, missed=[1] + [0] * 9)
    assert (why_no_interval(DICE, [score]), why_no_interval(weighted, [score])) == (None, None)
    assert why_no_interval(AUROC, [scored(risk=np.sin(range(45)), died=np.arange(45) < 15)]) is None


def test_a_reason_calls_the_sample_what_it_is_told_to():
    assert why_no_interval(DICE, [scored(dice=[0.4, 0.5])], "stays") == "it takes 10 stays, and this sample has 2"


def test_the_error_of_a_difference_is_paired_by_id_and_not_by_place():
    random = np.random.default_rng(0)
    theirs, gain, order = random.normal(0, 1, 200), random.normal(0.1, 0.05, 200), random.permutation(200)
    ours = resample(DICE, [scored(range(200), dice=theirs + gain)])
    shuffled, others = (resample(DICE, [scored(ids, dice=theirs[order])]) for ids in (order, order + 200))
    assert paired_error(ours, shuffled).error == pytest.approx(stats.sem(gain), rel=0.1)
    assert paired_error(ours, others).error == pytest.approx(2**0.5 * stats.sem(theirs), rel=0.1)


def test_the_seeds_disagreement_on_single_patients_is_not_counted_twice():
    random = np.random.default_rng(0)
    gain = random.normal(0, 1, 600)
    ours, theirs = ([scored(dice=level + random.normal(0, 2, 600)) for _ in range(3)] for level in (gain, 0))
    assert paired_error(resample(DICE, ours), resample(DICE, theirs)).error == pytest.approx(stats.sem(gain), rel=0.25)


def test_folds_are_resampled_independently_and_each_must_be_large_enough():
    values = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    folds = [resample(DICE, [scored([f"{fold}-{n}" for n in range(100)], dice=values)]) for fold in range(4)]
    low, high = interval_of(over_folds(folds)).ends
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert "has 2" in interval_of(over_folds([*folds, resample(DICE, [scored(dice=[0.1, 0.2])])])).why_not
