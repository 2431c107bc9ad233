from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import load_stays
from medsweep_models import dgpvae, vae
from medsweep_models.icu.imputation import gaps
from medsweep_models.icu.objectives import last_value, training_mean
from sweeps.dgpvae_hirid import sweep
from tests.own_table import LONG, long_rows, prepared

CPU = torch.device("cpu")
SMALL = dgpvae.Config(batch_size=8, conv_channels=16, decoder_widths=(32,), precision="float32")


def shards_of(folder, rows, **options):
    prepared(folder, rows, **LONG, **options)
    return Shards(folder / "shards")


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    return shards_of(tmp_path_factory.mktemp("unlabelled"), long_rows(40, hours=30), patient="Patient")


def test_the_baselines_match_pandas_and_see_no_hidden_value(unlabelled):
    stays, (truths,) = load_stays(unlabelled, "validation"), gaps(unlabelled, "validation", CPU).hidden
    errors = []
    for patient, start, length, truth in zip(stays.ids, stays.starts, stays.lengths, truths, strict=True):
        rows = slice(start, start + length)
        values, hidden = pd.DataFrame(stays.values[rows]).where(stays.observed[rows]), ~truth[:length].isnan().numpy()
        assert hidden.sum() == np.ceil(stays.observed[rows].sum() / 5)
        held = values.mask(hidden).ffill().fillna(0).to_numpy()[hidden]
        true = values.to_numpy()[hidden]
        errors.append(pd.DataFrame({"patient": patient, "held": abs(held - true), "mean": abs(true)}))
    expected = pd.concat(errors).groupby("patient").mean().mean(skipna=False)
    for baseline, column in ((last_value, "held"), (training_mean, "mean")):
        found = baseline(SMALL, unlabelled, 0, CPU, "validation")
        assert found.metrics["imputation_error"] == pytest.approx(expected[column], rel=1e-5)
        assert found.patients == unlabelled.manifest.splits["validation"]


def test_a_pack_scores_as_plain_trials_do(unlabelled):
    configs = {"small": replace(SMALL, latent_dim=4, length_scales=(5.0,)), "large": SMALL}
    pack = dgpvae.RECIPE.packing.build(SMALL, unlabelled, CPU, False)
    for key, config in configs.items():
        pack.add(key, config, 0, None)
    pack.train(3)
    for (key, config), found in zip(configs.items(), pack.score(list(configs), "validation"), strict=True):
        plain = dgpvae.RECIPE.build(config, unlabelled, 0, CPU)
        plain.load(pack.state(key))
        torch.testing.assert_close(found.per_patient, plain.score("validation").per_patient, rtol=1e-4, atol=0)


@pytest.mark.parametrize("recipe", [dgpvae.RECIPE, vae.ICU_RECIPE], ids=lambda recipe: recipe.name)
def test_training_lowers_the_error(unlabelled, recipe):
    trial = recipe.build(recipe.config(beta=0.05, batch_size=16), unlabelled, 0, CPU)
    before = trial.score("validation").metrics["imputation_error"]
    for _ in range(40):
        trial.step()
    assert trial.score("validation").metrics["imputation_error"] < 0.7 * before


def test_the_data_decides_the_objective(unlabelled, icu_data):
    assert make_plan(sweep, Options(data=unlabelled)).objective.name == "imputation_error"
    assert make_plan(sweep, Options(data=icu_data)).objective.name == "auroc"
    with pytest.raises(InputError, match=r"table has no auroc: it has no labels\. It has imputation_error, dci_est"):
        make_plan(sweep, Options(data=unlabelled, objective="auroc"))


def test_too_few_patients_to_scale_by_are_refused_since_every_error_would_be_nothing(tmp_path):
    with pytest.raises(InputError, match="under 10 patients"):
        dgpvae.RECIPE.check(SMALL, shards_of(tmp_path, long_rows(13)))


def test_one_variable_has_no_concepts_to_score(tmp_path):
    data = shards_of(tmp_path, long_rows(20).query("Item == 'HR'"))
    trial = dgpvae.RECIPE.build(SMALL, data, 0, CPU)
    assert list(trial.score("validation").metrics) == ["imputation_error"]
    assert not dgpvae.RECIPE.figures(trial)
    assert list(dgpvae.RECIPE.examples(trial)) == ["trajectories"]
    assert not dgpvae.RECIPE.exact.measure(trial, "validation", 100).figures


def test_a_variables_name_stays_text_on_the_card(tmp_path):
    data = shards_of(tmp_path, long_rows().replace({"pH": "<b>a|b</b>"}))
    assert r"| \<b\>a\|b\</b\> |" in dgpvae.RECIPE.inference(dgpvae.RECIPE.build(SMALL, data, 0, CPU)).card
