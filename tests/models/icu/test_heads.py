"""Heads: their summaries, trees and calibration, each against a plain calculation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.preprocessing import scale_and_fill, step_inputs
from medsweep_datasets.icu.static import static_columns
from medsweep_models import dgpvae
from medsweep_models.icu.heads.cases import Cases, case_source, cases_to_fit, cases_to_score
from medsweep_models.icu.heads.fitting import best_head
from medsweep_models.icu.heads.head import KNOTS, Head
from medsweep_models.icu.heads.scoring import curves, static_groups
from medsweep_models.icu.heads.summaries import summaries
from medsweep_models.icu.heads.trees import fit_trees
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.static_rows import static_of_stays
from medsweep_models.metrics.calibration import brier, calibration_slope
from tests import ward
from tests.own_table import prepared
from tests.ward import CPU

SMALL = dgpvae.Config(latent_dim=4, conv_channels=8, encoder_widths=(8,), decoder_widths=(8,))
READOUT = dgpvae.RECIPE.readout


def untrained_on(folder, rows, label="y", **options):
    prepared(folder, rows, stay="stay", time="minute", label=label, **options)
    return dgpvae.RECIPE.build(SMALL, Shards(folder / "shards"), 0, CPU)


@pytest.mark.parametrize("seed", range(3))
def test_summaries_are_those_of_pandas_on_the_stay_cut_at_each_step(seed):
    random = np.random.default_rng(seed)
    gridded = np.where(random.random((12, 4)) < [1, 0.5, 0.15, 0], random.normal(size=(12, 4)), np.nan)
    inputs = step_inputs(scale_and_fill(gridded, [0], [1]), ~np.isnan(gridded), np.array([7.0]))
    latents = random.normal(size=(12, 2)).astype(np.float32)
    for step, found in enumerate(summaries(inputs, latents, 4, 3, np.arange(12))):
        seen, z = pd.DataFrame(gridded[: step + 1]), latents[: step + 1]
        held = seen.ffill()
        parts = held.iloc[-1], seen.bfill().iloc[0], held.mean(), held.min(), held.max(), held[-3:].mean()
        expected = [np.log(step + 1), 7, *pd.concat(parts).fillna(0), *np.log1p(seen.count())]
        np.testing.assert_allclose(found, [*expected, *z[-1], *z.mean(0), *z.min(0), *z.max(0)], atol=1e-6)


def test_calibration_is_measured_as_scikit_learn_measures_it():
    random = np.random.default_rng(0)
    log_odds = random.normal(-1, 2, (3, 500))
    events = random.random((3, 500)) < expit(log_odds * [[0.5], [1], [2]])
    slopes, briers = (of(torch.tensor(log_odds), torch.tensor(events)) for of in (calibration_slope, brier))
    for x, y, slope, score in zip(log_odds, events, slopes, briers, strict=True):
        assert slope == pytest.approx(LogisticRegression(C=np.inf, tol=1e-9).fit(x[:, None], y).coef_.item(), 1e-4)
        assert score == pytest.approx(brier_score_loss(y, expit(x)))
    assert calibration_slope(torch.arange(10.0), torch.arange(10) > 4).isnan()


def test_trees_find_an_interaction_and_no_leaf_speaks_of_a_few_patients():
    random = np.random.default_rng(0)
    x, patients = random.normal(size=(3000, 3)), np.arange(3000) // 2
    labels = (x[:, 0] * x[:, 1] > 0) * 1.0
    x[:100, 2], labels[:100], patients[:100] = 4.5, 1, np.arange(100) % 3  # three patients with many cases
    trees, _ = fit_trees((x[:2000], labels[:2000]), patients[:2000], True, (x[2000:], labels[2000:]))
    assert roc_auc_score(labels[2000:], trees(x[2000:])) > 0.95
    held = pd.DataFrame(trees.leaf_of(x[:2000]), patients[:2000]).stack().rename("leaf").reset_index()
    sizes = held.groupby(["level_1", "leaf"])["level_0"].nunique()
    assert (sizes < 10).any() and not any(trees.leaves[leaf] for leaf in sizes.index[sizes < 10])
    assert (trees.thresholds[trees.thresholds < 1e9] * 16 % 1 == 0.5).all()


@pytest.mark.slow
def test_a_risk_is_calibrated_at_each_time_though_long_stays_are_the_fatal_ones(tmp_path):
    """The measurements are noise. So the true risk is the share of deaths among the stays that are still going."""
    random = np.random.default_rng(0)
    died = random.random(2500) < 0.2
    hours = np.where(random.random(2500) < np.where(died, 0.9, 0.3), random.integers(20, 30, 2500), 5)
    hours[::10] = 60
    rows = pd.DataFrame(
        {"stay": np.repeat(range(2500), hours), "minute": 60 * np.concatenate([*map(np.arange, hours)])}
    )
    trial = untrained_on(tmp_path, rows.assign(hr=random.normal(size=len(rows)), died=died[rows["stay"]]), "died")
    fitted, cases = READOUT.fit(trial), cases_to_fit(case_source(trial), "test")
    risks = expit(Head.from_json(fitted["heads"][fitted["chosen"]])(cases.features))
    for first, last in ((1, 4), (8, 19), (31, 59)):
        is_then = (cases.steps >= first) & (cases.steps <= last)
        assert risks[is_then].mean() == pytest.approx(died[hours > last].mean(), abs=0.06)


@pytest.mark.parametrize(("label", "goes_on"), [("intubated", False), ("Died", True)])
def test_only_a_death_is_fitted_or_scored_after_the_prediction_time(tmp_path, label, goes_on):
    rows = ward.rows(100, np.resize([12, 12, 70], 100))
    trial = untrained_on(tmp_path, rows.assign(**{label: rows["stay"].str[1:].astype(int) % 2}), label)
    for cases in (cases_to_fit(case_source(trial), "train"), cases_to_score(case_source(trial), "train", [6, 48])):
        assert (cases.steps.max() > probe_steps(SMALL, trial.data)) == goes_on


@given(st.lists(st.floats(-5, 5), min_size=KNOTS + 4, max_size=KNOTS + 4), st.integers(1, 10_000))
def test_no_calibration_reverses_a_ranking(calibration, step):
    head = Head(np.array([2.0, 0]), np.ones(2), np.array([0.3, 1]), centre=-2, calibration=calibration)
    assert (np.diff(head(np.column_stack([np.full(5, np.log(step)), np.arange(5.0)]))) > 0).all()


def test_a_number_starts_from_no_variable_that_is_only_of_its_size_and_stays_positive(tmp_path):
    rows, hours = ward.rows(200), np.random.default_rng(0).exponential(53, 200).round()
    for stored in READOUT.fit(untrained_on(tmp_path, rows.assign(y=hours.repeat(12))))["heads"].values():
        head = replace(Head.from_json(stored), intercept=-1000)
        assert head.start is None and head(head.mean[None]) == 0


def test_no_two_hours_differ_by_only_a_few_patients(tmp_path):
    rows = ward.rows(300, np.resize([*range(20, 65, 5), 7], 300))
    trial = untrained_on(tmp_path, rows.assign(y=rows["stay"].str[1:].astype(int) // 3 % 2))
    by_hour = READOUT.assess(trial, READOUT.fit(trial), "test", True).tables[0]
    assert len(cases_to_score(case_source(trial), "test", [4])) - len(
        cases_to_score(case_source(trial), "test", [16])
    ) in range(1, 10)
    assert [row[0] for row in by_hour.rows] == ["9", "14", "18"] and "on test by hour" in by_hour.caption


def test_a_number_starts_from_the_variable_that_it_follows_and_improves_on_it(tmp_path):
    rows = ward.rows(300)
    rows["MAP"] = rows.groupby("stay")["MAP"].transform("first") + rows["MAP"] / 80
    last = rows.groupby("stay").transform("last")
    trial = untrained_on(tmp_path, rows.assign(y=last["Creatinine"] + (last["MAP"] - 80) / 40))
    scores = READOUT.assess(trial, json.loads(json.dumps(READOUT.fit(trial))), "test", False).scores
    errors = (
        one.metrics["mean_absolute_error"]
        for one in (scores.heads[scores.chosen], scores.baselines["last measured Creatinine"])
    )
    tested = last[rows["stay"].isin(trial.data.manifest.splits["test"])]
    assert next(errors) < 0.03 and next(errors) == pytest.approx((tested["MAP"] - 80).abs().mean() / 40, 1e-3)


def test_a_narrower_head_needs_a_lead_that_more_than_a_few_patients_give_it():
    patients, even = np.arange(400) // 10, np.ones(400)
    losses = {"mean_all": even, "lucky": even - 5 * (patients == 0), "worse": even + 0.1}
    assert best_head(losses, patients) == "mean_all"
    assert best_head(losses | {"good": even - 0.01, "best": even - 0.1 * (patients % 2)}, patients) == "best"


def test_heads_and_the_rotation_are_fitted_without_the_test_split(tmp_path):
    data = untrained_on(tmp_path, ward.rows(100).assign(y=lambda rows: rows.index // 12 % 2)).data
    removed = [path.unlink() for path in (tmp_path / "shards").rglob("*test*.safetensors")]
    trial = dgpvae.RECIPE.build(replace(SMALL, rotation="sparsity"), Shards(tmp_path / "shards"), 0, CPU)
    heads = READOUT.assess(trial, READOUT.fit(trial), "validation", True).scores.heads
    assert removed and {*heads["linear on the latents"].patients} == {*data.manifest.splits["validation"]}


def test_no_head_holds_a_variable_that_few_patients_have(tmp_path):
    rows = ward.rows(100).assign(y=lambda rows: rows.index // 12 % 2)
    rows["rare"] = rows["MAP"].where(rows.index < 6 * 12) * 1e6
    for head in READOUT.fit(untrained_on(tmp_path, rows))["heads"].values():
        of_rare = np.array([head[name][1:36] for name in ("mean", "scale", "weights")]).reshape(3, 7, 5)[..., 3]
        assert not of_rare.any() and any(head["scale"][1:36])


def test_a_flag_is_two_groups_and_no_input_if_few_differ_in_it(tmp_path):
    rows = ward.rows(300).assign(y=lambda rows: rows.index // 12 % 2)
    rows = rows.assign(dnr=(rows.index // 12 % 10 == 0) * 1, hiv=(rows.index < 60) * 1)
    trial = untrained_on(tmp_path, rows.assign(code=rows["hiv"].map({0: "a", 1: "b"})), inputs=["dnr", "hiv", "code"])
    assert [*dict(static_groups(cases_to_score(case_source(trial), "train", [6]), trial.data))] == ["dnr: 0", "dnr: 1"]
    inputs = static_columns(trial.data)
    assert [*inputs] == ["dnr"] and (static_of_stays(rows.assign(dnr=1), np.arange(3600) // 12, inputs, True) > 2).all()


def test_groups_hold_10_patients_and_leave_no_one_to_a_subtraction(tmp_path):
    rows = ward.rows(300).assign(
        y=lambda rows: rows.index // 12 % 2, sex=lambda rows: np.where(rows.index % 36 < 12, "f", "m")
    )
    trial = untrained_on(tmp_path, rows.assign(sex=rows["sex"].where(rows.index >= 3 * 12)), inputs=["sex"])
    cases = cases_to_score(case_source(trial), "train", [6])
    groups = dict(static_groups(cases, trial.data))
    assert [*groups] == ["sex: f", "sex: m, and a few others"] and (sum(groups.values()) == 1).all()


def test_curves_end_where_they_must_and_no_point_is_of_a_few_patients():
    random, patients = np.random.default_rng(0), np.arange(900) // 3
    outputs = random.normal(size=300)[patients]
    labels = (random.random(900) < expit(2 * outputs)) * 1.0
    roc, precision, calibration = curves(Outcome("y"), outputs, Cases(patients, patients, patients, outputs, labels))
    (alarms, found), cases = np.array(roc.points).T, np.array(roc.points) @ [900 - labels.sum(), labels.sum()]
    assert np.trapezoid(found, alarms) == pytest.approx(roc_auc_score(labels, outputs), abs=0.005)
    assert precision.points[-1] == (1, labels.mean()) and np.diff(cases).min() >= 30 - 1e-9
    assert np.mean(calibration.points, axis=0) == pytest.approx([expit(outputs).mean(), labels.mean()], abs=0.01)
