"""Rotations against sources that are known, and against a plain varimax."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from sklearn.decomposition._factor_analysis import _ortho_rotation

from medsweep_datasets.icu.stays import load_stays
from medsweep_models import dgpvae
from medsweep_models.autoencoding.rotation import Moments, fit_rotation
from medsweep_models.icu.channels import channel_table, encoder_of, rotated_pca
from tests.ward import CPU

MEMORIES = (0.98, 0.9, 0.75, 0.5, 0.1)


def mixed(seed):
    """Sources from the slowest to the quickest, their mixtures, and two noisy variables of each."""
    random = np.random.default_rng(seed)
    sources = np.stack([lfilter([(1 - a * a) ** 0.5], [1, -a], random.normal(size=(200, 400))) for a in MEMORIES], -1)
    sources, inside = sources[:, -100:], np.arange(100) < random.integers(30, 101, (200, 1))
    values = sources.repeat(2, axis=-1) + 0.3 * random.normal(size=(200, 100, 10))
    return sources, np.where(inside[..., None], 3 + sources @ random.normal(size=(5, 5)), 99), values, inside


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["sparsity", "time_scale"])
def test_mixed_sources_come_back_white_in_order_and_with_their_sign(kind, seed):
    sources, latents, values, inside = mixed(seed)
    rotation = fit_rotation(kind, Moments.of(latents, values, inside))
    found = (latents[inside] - rotation.centre) @ rotation.matrix.T
    np.testing.assert_allclose(found.T @ found / len(found), np.eye(5), atol=1e-8)
    assert np.corrcoef(found.T, sources[inside].T).diagonal(5).min() > 0.98


def test_sparsity_is_scikit_learns_varimax():
    _, latents, values, inside = mixed(0)
    moments = Moments.of(latents, values, inside)
    white = moments.under(np.linalg.inv(np.linalg.cholesky(moments.covariance))).with_variables
    found = moments.under(fit_rotation("sparsity", moments).matrix).with_variables
    assert (found**2).var(0).sum() == pytest.approx((_ortho_rotation(white, tol=1e-12) ** 2).var(1).sum(), rel=1e-4)


@pytest.mark.parametrize("kind", ["sparsity", "time_scale"])
def test_a_rotation_in_the_weights_changes_the_channels_and_not_what_is_decoded(icu_data, kind):
    trial = dgpvae.RECIPE.build(dgpvae.Config(latent_dim=5, rotation=kind, sees_static=True), icu_data, 0, CPU)
    before, stay = trial.state(), torch.from_numpy(load_stays(icu_data, "test").inputs(np.arange(30)))[None]
    plain, turned = encoder_of(trial.model, icu_data)(stay), trial.encoder()(stay)
    assert (plain - turned).abs().max() > 0.5
    torch.testing.assert_close(trial.served().generate(turned), trial.model.generate(plain), atol=1e-4, rtol=0)
    torch.testing.assert_close(trial.state(), before, rtol=0, atol=0)


def test_a_diverged_model_has_no_score_and_raises_nothing(icu_data):
    trial = dgpvae.RECIPE.build(replace(dgpvae.Config(), rotation="sparsity"), icu_data, 0, CPU)
    trial.model.encoder.mean.bias.data[0] = torch.nan
    assert np.isnan(trial.score("validation").metrics["auroc"])


def test_a_channel_is_named_by_its_variables_and_timed_by_its_memory(icu_data):
    table = channel_table(lambda stays: stays[None, ..., [1, 12]] * torch.tensor([-1, 2]), 2, icu_data, CPU)
    (_, pressure, quick, lasts), (_, inflammation, slow, _) = table.rows
    assert pressure.startswith("vm3 (-1.00), vm") and inflammation.startswith("vm176 (+1.00)")
    # Half of the simulated pressure is the patient's level. The rest has a length scale of 3 steps, and some noise.
    assert float(quick.split()[0]) == pytest.approx(3 * np.sqrt(2 * np.log(2)) / 12, abs=0.05)
    assert float(lasts) == pytest.approx(0.47, abs=0.1) and float(slow.split()[0]) > 1.5
    follows = [row[1] for row in channel_table(rotated_pca("sparsity", 9, icu_data, CPU), 9, icu_data, CPU).rows]
    assert sum("vm3 " in named or "vm5 " in named for named in follows) == 1
