"""The paper's scores on ICU series, against rows and series that are cut here from whole stays."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from medsweep_datasets import Shards
from medsweep_datasets.icu import hirid, physionet2012
from medsweep_datasets.icu.stays import load_stays
from medsweep_models import dgpvae, metrics
from medsweep_models.autoencoding.model import alone
from medsweep_models.autoencoding.sample import draw_steps
from medsweep_models.icu.concepts import concept_sample
from medsweep_models.icu.series_probe import series_auroc
from tests.own_table import prepared

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def trial(icu_data):
    return dgpvae.RECIPE.build(dgpvae.Config(latent_dim=2, length_scales=(5,)), icu_data, 0, CPU)


@torch.no_grad()
def latents_by_stay(trial, stays):
    each, encoder = torch.from_numpy(stays.values).split(stays.lengths.tolist()), trial.model.causal_encoder()
    return [encoder(stay[None])[0].numpy() for stay in each]


def test_the_papers_probe_gets_one_series_from_each_stay_that_outlasts_the_horizon(trial, icu_data):
    def series(split):
        stays = load_stays(icu_data, split)
        pairs = zip(latents_by_stay(trial, stays), stays.died, strict=True)
        cut = [(z[50:150].ravel(), died) for z, died in pairs if len(z) > 150 and died >= 0]
        return map(np.array, zip(*cut, strict=True))

    (fitted_on, fitted_died), (scored, died) = series("train"), series("validation")
    mean, sd = fitted_on.mean(0), fitted_on.std(0)
    risk = SVC(kernel="linear").fit((fitted_on - mean) / sd, fitted_died).decision_function((scored - mean) / sd)
    encode = alone(trial.model.causal_encoder())
    assert series_auroc(encode, icu_data, "validation", 150, 10_000) == pytest.approx(roc_auc_score(died, risk))
    assert math.isnan(series_auroc(encode, icu_data, "validation", 150, fitted_stays=1))


@pytest.mark.slow
def test_exact_scores_group_the_truncated_inputs_by_the_papers_concepts(trial, icu_data):
    stays, groups = load_stays(icu_data, "validation"), [0, 0, 0, 0, 0, 1, 2, 1, 5, 5, 4, 3, 6, 7, 7, 7, 7, 8]
    latents = np.concatenate(latents_by_stay(trial, stays))
    steps = (draw_steps(stays.lengths, 60, side) for side in (False, True))
    train, test = ((latents[rows], stays.values[rows].astype(int)) for rows in steps)
    trees = metrics.dci(*train, *test, groups=groups)
    expected = {name: getattr(trees, name) for name in ("disentanglement", "completeness", "informativeness")}
    expected |= {
        "modularity": metrics.modularity(*train, groups=groups),
        "sap": metrics.sap(*train, *test, groups=groups),
    }

    found = dgpvae.RECIPE.exact.measure(trial, "validation", 60).metrics
    encode = alone(trial.model.causal_encoder())
    assert found.pop("series_auroc") == series_auroc(encode, icu_data, "validation", 288, 60)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("source", [hirid.SOURCE, physionet2012.SOURCE], ids=lambda source: source.name)
def test_every_variable_has_one_concept(source):
    assert sorted(name for names in source.concepts.values() for name in names) == sorted(source.grid.names)


def test_the_untrained_estimate_is_that_of_three_fresh_encoders_of_the_size(icu_data):
    def scores(seed, **settings):
        return dgpvae.RECIPE.build(dgpvae.Config(**settings), icu_data, seed, CPU).score("validation").metrics

    for latent_dim in (4, 16):
        expected = np.mean([scores(seed, latent_dim=latent_dim)["dci_estimate"] for seed in range(3)])
        assert scores(9, latent_dim=latent_dim, beta=3)["dci_estimate_untrained"] == pytest.approx(expected)


def test_a_real_patients_trajectory_is_only_ever_an_example(trial, icu_data, monkeypatch):
    assert set(dgpvae.RECIPE.figures(trial)) == {"importance", "trajectories"}
    monkeypatch.setitem(icu_data.manifest.settings, "is_simulated", False)
    assert (set(dgpvae.RECIPE.figures(trial)), set(dgpvae.RECIPE.examples(trial))) == ({"importance"}, {"trajectories"})


def test_no_patient_has_rows_on_both_sides_of_the_exact_scores(tmp_path):
    """Three patients of four stays each, so that four fifths of the stays end within a patient."""
    stay = np.arange(80).repeat(3)
    table = pd.DataFrame({"stay": stay, "patient": stay // 4, "hours": np.tile(range(3), 80)})
    table[["a", "b"]] = np.random.default_rng(0).random((240, 2))
    prepared(tmp_path, table, stay="stay", time="hours", patient="patient")
    data = Shards(tmp_path / "shards")
    fitted_on, held_out = (concept_sample(data, "validation", 0, 1000, side, CPU) for side in (False, True))
    assert (len(fitted_on.factors), len(held_out.factors)) == (2 * 4 * 3, 4 * 3)
