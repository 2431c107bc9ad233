import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler

from medsweep_datasets import Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.icu import windows
from medsweep_models.icu.objectives import raw_inputs, training_median
from medsweep_models.icu.probe import tuned_penalty
from medsweep_models.metrics.linear_probe import PENALTIES
from tests.own_table import prepared
from tests.probes import probe_for, with_penalty

CPU = torch.device("cpu")
DAY = 24 * 3600


def test_the_raw_baseline_matches_pandas_and_scikit_learn(hirid_raw, icu_data):
    rows = pd.read_parquet(hirid_raw / "imputed_stage/parquet").astype(float)
    last = rows.groupby("patientid")["reldatetime"].max()
    rows = rows[rows["reldatetime"] < DAY]
    features = rows.groupby("patientid")[hirid.GRID.names].agg(["mean", "min", "max", "last"])
    general = pd.read_csv(hirid_raw / "general_table.csv", index_col="patientid")
    features = pd.concat([features, general["age"], pd.get_dummies(general["sex"], dtype=float)], axis=1)
    died = general["discharge_status"].dropna() == "dead"
    labelled = [[int(stay) for stay in icu_data.manifest.splits[split] if int(stay) in died] for split in SPLITS[:2]]
    train, validation = ([stay for stay in stays if last[stay] >= DAY] for stays in labelled)
    probe = probe_for(Config(), icu_data)
    expected = probe.fit(features.loc[train].to_numpy(), died[train]).decision_function(features.loc[validation].values)

    score = raw_inputs(Config(), icu_data, 0, CPU, "validation")
    np.testing.assert_allclose(score.per_patient["log_odds"], expected, atol=1e-3)
    assert score.metrics["auroc"] == pytest.approx(roc_auc_score(died[validation], expected))
    assert score.metrics["stays_ended_early"] == len(labelled[1]) - len(validation) > 0


@pytest.mark.parametrize(("changed_from", "same"), [(DAY, True), (DAY - 300, False)])
def test_the_probe_sees_exactly_the_first_24_hours(hirid_raw, icu_data, tmp_path, changed_from, same):
    raw = shutil.copytree(hirid_raw, tmp_path / "raw")
    for part in (raw / "imputed_stage/parquet").iterdir():
        rows = pd.read_parquet(part)
        late = rows["patientid"].astype(str).isin(icu_data.manifest.splits["validation"])
        rows.loc[late & (rows["reldatetime"] >= changed_from), hirid.GRID.names] = 500
        rows.to_parquet(part)
    prepare(hirid.SOURCE, raw, tmp_path / "changed")

    before, after = (
        RECIPE.build(Config(), data, 0, CPU).score("validation").per_patient["log_odds"]
        for data in (icu_data, Shards(tmp_path / "changed"))
    )
    assert torch.equal(before, after) == same


def cohort(label):
    """Stays of 3 to 30 hours. `label` makes the column y from their rows."""
    random = np.random.default_rng(0)
    lengths = random.integers(3, 31, 120)
    rows = pd.DataFrame({"stay": np.repeat(range(120), lengths), "hours": np.concatenate([*map(np.arange, lengths)])})
    rows = rows.assign(a=random.normal(size=len(rows)).round(2), b=random.normal(size=len(rows)).round(2))
    return rows.assign(age=rows["stay"] % 50, y=label(rows, random.normal(size=len(rows))))


def shards_of(folder, rows):
    prepared(folder, rows, stay="stay", time="hours", label="y", inputs=["age"])
    return Shards(folder / "shards")


def so_far(rows, data):
    """Each row's features from its own stay's past, for the training and the validation split."""
    past = rows.groupby("stay")[["a", "b"]].expanding().agg(["mean", "min", "max"]).droplevel(0)
    features = np.column_stack([past.sort_index(), rows[["a", "b", "age"]], np.log1p(rows["hours"])])
    sides = (rows["stay"].astype(str).isin(data.manifest.splits[split]) for split in SPLITS[:2])
    return [(features[side], rows["y"][side].to_numpy()) for side in sides]


def test_a_yes_or_no_for_each_step_matches_pandas_and_scikit_learn(tmp_path, monkeypatch):
    monkeypatch.setitem(windows.STEPS_AT_ONCE, "cpu", 100)
    rows = cohort(lambda rows, noise: (rows["a"] + noise > 1).astype(int))
    train, (features, labels) = so_far(rows, data := shards_of(tmp_path, rows))
    probe = probe_for(Config(), data).fit(*train)
    score, expected = raw_inputs(Config(), data, 0, CPU, "validation"), probe.decision_function(features)
    np.testing.assert_allclose(score.per_patient["log_odds"].sort().values, np.sort(expected), atol=1e-4)
    assert score.metrics == {
        "auroc": pytest.approx(roc_auc_score(labels, expected)),
        "average_precision": pytest.approx(average_precision_score(labels, expected)),
    }
    assert f"in {len(labels)} steps of 18 stays, with {labels.sum()} events" in score.task
    assert Counter(score.patients) == {stay: (rows["stay"] == int(stay)).sum() for stay in set(score.patients)}


@pytest.mark.parametrize("noise_weight", [0.3, 3])
def test_the_penalty_is_the_one_that_scikit_learn_finds_in_folds_of_patients(tmp_path, noise_weight):
    rows = cohort(lambda rows, noise: (rows["a"] + noise_weight * noise > 1).astype(int))
    (features, labels), _ = so_far(rows, data := shards_of(tmp_path, rows))
    stays = rows["stay"].astype(str)
    folds = PredefinedSplit(np.unique(stays[stays.isin(data.manifest.splits["train"])], return_inverse=True)[1] % 3)

    def loss(penalty):
        risks = cross_val_predict(with_penalty(penalty), features, labels, cv=folds, method="predict_proba")
        return log_loss(labels, risks)

    assert tuned_penalty(Config(), data, CPU) == min(PENALTIES, key=loss)


def test_a_number_matches_scipy_and_a_few_huge_labels_do_not_move_it(tmp_path):
    rows = cohort(lambda rows, noise: (3 * rows["a"] + noise / 2 + 40 * (noise > 2)).round(3))
    (fit, fit_labels), (features, labels) = so_far(rows, data := shards_of(tmp_path, rows))
    scaler, median = StandardScaler().fit(fit), np.sort(fit_labels)[(len(fit_labels) - 1) // 2]
    design, unit = scaler.transform(fit), np.abs(fit_labels - median).mean() / 4

    def cost(weights):
        residuals = design @ weights[1:] + weights[0] - (fit_labels - median) / unit
        return np.logaddexp(residuals / 2, -residuals / 2).sum() + weights[1:] @ weights[1:] / 2

    weights = minimize(cost, np.zeros(fit.shape[1] + 1)).x
    expected = median + unit * (scaler.transform(features) @ weights[1:] + weights[0])
    found, constant = (of(Config(), data, 0, CPU, "validation") for of in (raw_inputs, training_median))
    assert found.metrics == {"mean_absolute_error": pytest.approx(np.abs(expected - labels).mean(), rel=1e-4)}
    assert constant.metrics["mean_absolute_error"] == pytest.approx(np.abs(median - labels).mean(), rel=1e-5)
    assert found.per_patient["mean_absolute_error"].median() < 0.45  # 0.34 is that of the noise alone


def test_a_steps_prediction_does_not_change_with_what_comes_later(tmp_path):
    rows = cohort(lambda rows, noise: rows["hours"] + rows["stay"] / 1000)
    data = shards_of(tmp_path / "whole", rows)
    is_later = rows["stay"].astype(str).isin(data.manifest.splits["validation"]) & (rows["hours"] > 2)
    whole, cut = (
        RECIPE.build(Config(window=4), shards, 0, CPU).score("validation")
        for shards in (data, shards_of(tmp_path / "cut", rows[~is_later]))
    )
    for stay in set(cut.patients):
        first, second = (s.per_patient["prediction"][np.equal(s.patients, stay)] for s in (whole, cut))
        np.testing.assert_allclose(first[:3], second, atol=1e-3)
