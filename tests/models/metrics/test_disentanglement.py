import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from medsweep_models.metrics import dci, dci_from_importance, mig, modularity, sap
from medsweep_models.metrics.modularity import modularity_from_information
from medsweep_models.metrics.mutual_information import mutual_information
from medsweep_models.metrics.rows import Rows


def noisy_rows(seed, rows=120):
    random = np.random.default_rng(seed)
    factors = random.integers(-1, 2, (rows, 3))
    return factors @ random.normal(size=(3, 4)) + random.normal(size=(rows, 4)), factors


def split(codes, factors, at=80):
    return codes[:at], factors[:at], codes[at:], factors[at:]


def four_dci_values(plain, grouped):
    scores = {"dci": plain, "grouped": grouped}
    return {
        f"{kind}_{part}": getattr(scores[kind], part) for kind in scores for part in ("disentanglement", "completeness")
    }


def computed(kind, given):
    if kind == "mutual_information":
        return {"modularity": modularity_from_information(np.array(given[kind]))}
    if kind == "importance":
        return four_dci_values(dci_from_importance(given[kind]), dci_from_importance(given[kind], given["groups"]))
    factors = np.trunc(given["observed"]) if kind == "observed" else np.array(given["factors"])
    rows = split(np.array(given["codes"]), factors, given["n_train"])
    fitted = dci(*rows)
    return four_dci_values(fitted, dci_from_importance(fitted.importance, given["groups"])) | {
        "informativeness_train": fitted.training_informativeness,
        "informativeness_test": fitted.informativeness,
        "importance": fitted.importance,
        "dropped": np.flatnonzero(~fitted.importance.any(0)),
        "mutual_information": mutual_information(Rows.checked(*rows[:2])),
        "mig": mig(*rows[:2]),
        "modularity": modularity(*rows[:2]),
        "sap_discrete": sap(*rows),
        "sap_continuous": sap(*rows, continuous=True),
    }


def test_every_value_of_the_published_implementations(real_data):
    cases = json.loads(real_data("metric_vectors.json").read_text())["cases"]
    assert {case["kind"] for case in cases} == {"importance", "mutual_information", "codes", "observed"}
    for case in cases:
        found = computed(case["kind"], case["input"])
        for key, expected in case["expected"].items():
            tolerance = case["tolerance"].get(key, case["tolerance"]["default"])
            np.testing.assert_allclose(found[key], expected, rtol=0, atol=tolerance, err_msg=f"{case['name']}: {key}")


@given(st.integers(0, 10**6))
def test_mutual_information_is_scikit_learns(seed):
    codes, factors = noisy_rows(seed)
    bins = np.minimum(20 * (codes - codes.min(0)) / np.ptp(codes, axis=0), 19).astype(int)
    expected = [[mutual_info_score(code, factor) for factor in factors.T] for code in bins.T]
    np.testing.assert_allclose(mutual_information(Rows.checked(codes, factors)), expected, atol=1e-12)


@given(st.integers(0, 10**6))
def test_the_order_and_units_of_codes_do_not_matter(seed):
    codes, factors = noisy_rows(seed)
    for metric in (mig, modularity, lambda *rows: sap(*split(*rows), continuous=True)):
        assert 0 <= metric(codes, factors) <= 1
        assert metric(4 * codes[:, ::-1], factors[:, ::-1]) == pytest.approx(metric(codes, factors))


def test_a_code_for_each_concept_is_perfect_only_by_concept():
    a, b = np.indices((3, 4)).reshape(2, -1).repeat(10, axis=1)
    rows = np.column_stack([a, b]), np.column_stack([a, -a, b])
    groups = ["heart", "heart", "lungs"]
    assert modularity(*rows) == pytest.approx(0.75)  # the first code scores 1 - 1/2
    assert modularity(*rows, groups=groups) == pytest.approx(1)
    assert dci(*rows, *rows).disentanglement == pytest.approx(1 - 2 / 3 * np.log(2) / np.log(3), abs=1e-6)
    assert dci(*rows, *rows, groups=groups).disentanglement == pytest.approx(1, abs=1e-6)


def test_a_constant_factor_is_left_out_and_its_concept_still_counts():
    codes, factors = noisy_rows(0)
    padded = np.insert(factors, 1, 7, axis=1)
    for metric in (mig, modularity, lambda *rows: sap(*split(*rows)), lambda *rows: dci(*split(*rows)).disentanglement):
        assert metric(codes, padded) == pytest.approx(metric(codes, factors))
    three = sap(*split(codes, factors), groups="abc", continuous=True)
    assert sap(*split(codes, padded), groups="axbc", continuous=True) == pytest.approx(three * 3 / 4)


def test_a_collapsed_encoder_scores_zero():
    codes, factors = np.full((120, 4), 0.3), noisy_rows(0)[1]
    fitted = dci(*split(codes, factors))
    assert [fitted.disentanglement, fitted.completeness, mig(codes, factors), modularity(codes, factors)] == [0] * 4
    assert sap(*split(codes, factors)) == sap(*split(codes, factors), continuous=True) == 0


def test_the_seed_decides_ties_between_trees():
    codes, factors = noisy_rows(0)
    rows = split(codes[:, [0, 0, 1]], factors[:, :2] > 0)
    first, again, other = (dci(*rows, seed=seed).importance.tolist() for seed in (1, 1, 2))
    assert first == again != other


CODES, FACTORS = noisy_rows(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mig(CODES.T, FACTORS.T), "4 rows of codes and 3 of factors"),
        (lambda: mig(CODES[:, :1], FACTORS), r"codes must be a matrix .* \(120, 1\)"),
        (
            lambda: mig(np.insert(CODES[1:], 5, np.nan, axis=0), FACTORS),
            "codes has a value that is not finite, in row 5",
        ),
        (lambda: mig(CODES, FACTORS / 2), "whole numbers"),
        (lambda: modularity(CODES, FACTORS * [1, 0, 0]), "Two or more factors must vary"),
        (lambda: modularity(CODES, FACTORS, groups="aaa"), "two or more concepts"),
        (lambda: dci(*split(CODES, FACTORS), groups="ab"), "concepts of 2 factors, and there are 3"),
        (lambda: sap(CODES, FACTORS, CODES[:, :2], FACTORS), "test rows have 2 codes and 3 factors"),
        (lambda: dci_from_importance([[1, 0], [0, -1]]), "negative"),
    ],
)
def test_wrong_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("constant", [0, 0.25, -0.7, 3.1])
def test_a_dead_codes_tie_in_sap_does_not_depend_on_rounding(constant):
    def rows(classes):
        return np.column_stack([np.full(len(classes), constant), 2 * classes - 1]), np.column_stack([classes, classes])

    # The live code is always right, and the best constant guess three times in five.
    assert sap(*rows(np.arange(120) % 2), *rows(np.array([0, 0, 1, 1, 1]))) == pytest.approx(0.4)
