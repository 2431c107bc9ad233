"""The readable module and the recurrence, against worked values and dense float64 algebra."""

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence

from medsweep_models.dgpvae import DGPVAE, Config, ImageConfig, ImageDGPVAE
from medsweep_models.dgpvae.outcome import outcome_nll
from medsweep_models.dgpvae.packed import recurrence
from medsweep_models.dgpvae.posterior import banded_gaussian, paper_bands, signed_bands
from medsweep_models.dgpvae.prior import prior_covariance
from medsweep_models.training.hashed_draws import example_keys, standard_normal


def readable(covariance, mean, diagonal, upper, noise):
    posterior = banded_gaussian(mean, diagonal, upper)
    prior = MultivariateNormal(torch.zeros_like(mean), scale_tril=torch.linalg.cholesky(covariance).float())
    return mean + posterior.scale_tril @ noise, kl_divergence(posterior, prior).item()


def packed(covariance, mean, diagonal, upper, noise):
    columns = (row[None, None, :, None] for row in (mean, diagonal, -upper / diagonal[1:], noise))
    z, kl = recurrence.sample_and_kl(*columns, recurrence.Prior.of(covariance[None, None]))
    return z.flatten(), kl.item()


def dense_kl(covariance, mean, diagonal, upper):
    covariance, mean, diagonal, upper = (tensor.double().numpy() for tensor in (covariance, mean, diagonal, upper))
    bands = np.diag(diagonal) + np.diag(upper, 1)
    posterior = np.linalg.inv(bands @ bands.T)
    log_ratio = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(posterior)[1]
    return (np.trace(np.linalg.solve(covariance, posterior + np.outer(mean, mean))) - len(mean) + log_ratio) / 2


@pytest.mark.parametrize("path", [readable, packed])
@pytest.mark.parametrize(
    ("upper", "z", "kl"),
    [
        ([0.5, 0.25], [1.166667, -1.066667, -0.061905], 3.800476),
        ([-0.5, -0.25], [1.166667, -0.533333, -0.290476], 1.791568),
    ],
)
def test_worked_example(path, upper, z, kl):
    (covariance,) = prior_covariance(Config(latent_dim=1, length_scales=(2,), cauchy_scale=1), steps=3)
    found_z, found_kl = path(covariance, *map(torch.tensor, ([0.5, 0, -0.5], [1.5, 1.25, 1.75], upper, [1, -1, 0.5])))
    assert found_z.tolist() == pytest.approx(z, abs=1e-6)
    assert found_kl == pytest.approx(kl, abs=2e-6)


@pytest.mark.parametrize("path", [readable, packed])
@pytest.mark.parametrize("bands", [paper_bands, signed_bands])
@pytest.mark.parametrize("steps", [2, 25, 50])
@pytest.mark.parametrize(
    "prior",
    [
        *({"kernel": kernel, "length_scales": (scale,)} for kernel in ("cauchy", "rbf") for scale in (1, 40)),
        *({"kernel": "fractional_brownian", "hurst": hurst} for hurst in (0.1, 0.9)),
        {"kernel": "brownian_bridge"},
        {"kernel": "free_brownian_bridge"},
    ],
    ids=str,
)
def test_the_kl_matches_dense_float64_at_the_corners(path, bands, steps, prior):
    covariance = prior_covariance(Config(**prior), steps)[0]
    generator = torch.Generator().manual_seed(steps)
    wiggle = torch.randn(3, steps, generator=generator)
    for level in (-6, 0, 6):  # saturated outputs too
        for mean in (wiggle[0], 2 + torch.linspace(0, 1, steps)):
            diagonal, upper = bands(level + wiggle[1], level + wiggle[2])
            _, kl = path(covariance, mean, diagonal, upper, wiggle[0])
            assert kl == pytest.approx(dense_kl(covariance, mean, diagonal, upper), rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"kernel": "cauchy"}, 1.005 / (1 + 4 / 400)),
        ({"kernel": "rbf"}, np.exp(-4 / 400)),
        ({"kernel": "brownian_bridge"}, 1 + 0.0121 * (1 - 3 / 5)),
        ({"kernel": "free_brownian_bridge"}, 0.8 * 0.4 + 3 / 25 + 0.01 * (1 - 3 / 5)),
        ({"kernel": "fractional_brownian", "hurst": 0.5}, 1 + 0.09 * 1),  # Brownian motion: min(s, t)
    ],
)
def test_kernels_between_steps_1_and_3_of_5(settings, expected):
    assert prior_covariance(Config(**settings), 5)[0, 1, 3].item() == pytest.approx(expected)


def test_the_papers_size_and_its_kl_at_zero_outputs():
    model = DGPVAE(Config(), variables=18, window=25)
    assert model.config.length_scales == (20, 20, 10, 10, 5, 5, 2.5, 2.5)
    assert [sum(map(torch.numel, part.parameters())) for part in (model.encoder, model.decoder)] == [47_384, 72_722]
    x = torch.zeros(1, 25, 18)
    terms = model(x, torch.ones_like(x), torch.zeros(1, 8, 25))
    assert terms["kl"].item() == pytest.approx(27_103.79, rel=1e-5)
    assert terms["nll"].item() == pytest.approx(25 * 18 * np.log(2 * np.pi) / 2)


@pytest.mark.parametrize(("observed", "cells"), [(torch.arange(6).view(1, 3, 2) == 0, 1), (None, 6)])
def test_the_likelihood_can_leave_out_unobserved_values(observed, cells):
    model = DGPVAE(Config(), variables=2, window=3)
    torch.nn.init.zeros_(model.decoder.output.weight)
    nll = model(torch.full((1, 3, 2), 2.0), observed, torch.zeros(1, 8, 3))["nll"]
    assert nll.item() == pytest.approx(cells * (4 + np.log(2 * np.pi)) / 2)


@pytest.mark.parametrize(("colours", "counts"), [(1, [4_865, 516_832, 1_200_896]), (3, [14_083, 1_303_264, 3_306_240])])
def test_the_papers_size_on_images(colours, counts):
    model = ImageDGPVAE(ImageConfig(), colours)
    front_end, encoder, decoder = (
        sum(map(torch.numel, part.parameters())) for part in (model.encoder.front_end, model.encoder, model.decoder)
    )
    assert [front_end, encoder - front_end, decoder] == counts


@pytest.mark.parametrize("downsample", [1, 4])
def test_the_loss_on_images_matches_dense_algebra(downsample):
    config = ImageConfig(latent_dim=2, front_end_channels=3, beta=0.7, downsample=downsample)
    model, generator = ImageDGPVAE(config, colours=3), torch.Generator().manual_seed(0)
    x, noise = torch.rand(1, 5, 64, 64, 3, generator=generator), torch.randn(1, 2, 5, generator=generator)
    terms = model(x, None, noise)

    with torch.no_grad():
        small = torch.nn.functional.avg_pool2d(x[0].permute(0, 3, 1, 2).contiguous(), downsample)
        pixels = model.encoder.front_end.layers(small).permute(0, 2, 3, 1).flatten(1)
        model.encoder.front_end = torch.nn.Identity()
        hidden = model.encoder.hidden(pixels[None])[0]
        mean, outputs = model.encoder.mean(hidden).T, model.encoder.bands(hidden).T.exp().log1p()
        kl, z = 0, []
        for j, covariance in enumerate(prior_covariance(config, 5)):
            diagonal, upper = 1 + outputs[2 * j], outputs[2 * j + 1, :-1]
            kl += dense_kl(covariance, mean[j], diagonal, upper)
            z.append(mean[j] + (diagonal.diag() + upper.diag(1)).inverse().T @ noise[0, j])
        errors = small.permute(0, 2, 3, 1).flatten(1) - model.decoder(torch.stack(z, 1))
    nll = downsample**2 * (errors.double() ** 2 + np.log(2 * np.pi)).sum().item() / 2
    assert [terms[name].item() for name in ("kl", "loss")] == pytest.approx([kl, nll + 0.7 * kl], rel=1e-5)


def test_hashed_noise_is_standard_normal_and_independent():
    keys = example_keys(seeds=torch.tensor([0, 0, 1, 1]), steps=torch.tensor([0, 1, 0, 1]), batch_size=64)
    noise = standard_normal(keys, channels=32, steps=25)
    streams = torch.cat([noise.flatten(1), *(noise[:1].roll(1, axis).flatten(1) for axis in (1, 2, 3))])
    torch.testing.assert_close(streams.cov(), torch.eye(7), atol=0.02, rtol=0)
    assert [noise.mean().item(), noise.pow(4).mean().item()] == pytest.approx([0, 3], abs=0.05)


@pytest.mark.parametrize("is_binary", [True, False])
def test_the_outcome_loss_is_that_of_each_steps_past_and_skips_unknown_labels(is_binary):
    level, present, labels = torch.randn(3, 5, 2, generator=torch.Generator().manual_seed(0))
    labels = (labels > 0).float() if is_binary else labels
    labels[2, 1] = torch.nan
    outputs = torch.stack([level[: step + 1].mean(0) for step in range(5)]) + present
    log_likelihood = labels * outputs.sigmoid().log() + (1 - labels) * (-outputs).sigmoid().log()
    costs = -log_likelihood if is_binary else (2 * (2 * (outputs - labels)).cosh()).log() / 4
    torch.testing.assert_close(outcome_nll(level, present, labels, is_binary), costs.nansum() / 10)


def test_with_no_look_ahead_training_sees_what_is_served():
    model = DGPVAE(Config(look_ahead=False, conv_width=4, sees_mask=True, sees_static=True), 3, 6, static=2)
    inputs = torch.randn(2, 6, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    torch.testing.assert_close(model.encoder(inputs), model.causal_encoder()(inputs))
    (used,) = torch.autograd.grad(model.encoder(inputs)[0, 4].sum(), inputs)
    assert (used[0] != 0).sum(1).tolist() == [0, 6, 6, 6, 8, 0]
