"""Scores are of latents that use nothing measured after their step."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn import functional as F

from medsweep_datasets.icu.stays import load_stays
from medsweep_models import dgpvae, vae
from medsweep_models.autoencoding.sample import draw_steps
from medsweep_models.icu.channels import encoder_of
from medsweep_models.icu.concepts import concept_sample
from tests.probes import probe_for

CPU = torch.device("cpu")
SMALL = dgpvae.Config(latent_dim=4, conv_channels=8, encoder_widths=(8,), decoder_widths=(8,), precision="float32")


def step_by_step(model, stays):
    """The trained encoder at each step of stays that are cut there, with that step held as far as training saw."""
    far, latents = model.example_steps - 1, []
    for step in range(stays.shape[1]):
        past = stays[:, max(0, step - far) : step + 1]
        latents.append(model.encoder(F.pad(past.mT, (0, far), "replicate").mT)[:, past.shape[1] - 1])
    return torch.stack(latents, 1)


@given(width=st.integers(1, 20), window=st.integers(2, 25), steps=st.integers(1, 60))
@example(width=12, window=24, steps=48)
@example(width=20, window=3, steps=30)
@torch.no_grad()
def test_the_causal_encoder_is_the_trained_one_on_the_past_with_the_present_held(width, window, steps):
    model = dgpvae.DGPVAE(replace(SMALL, conv_width=width), 3, window)
    stays = torch.randn(2, steps, 3, generator=torch.Generator().manual_seed(0))
    expected = step_by_step(model, stays)
    before = model.encoder(stays)
    found = model.causal_encoder()(stays)
    torch.testing.assert_close(found, expected)
    assert torch.equal(model.encoder(stays), before)
    torch.testing.assert_close(model.causal_encoder()(stays[:, -1 - model.reach[0] :])[:, -1], found[:, -1])


@torch.no_grad()
def test_the_probe_reads_causal_latents_that_do_not_restart_at_a_window(icu_data):
    trial = dgpvae.RECIPE.build(replace(SMALL, probe_hours=5), icu_data, 0, CPU)

    def summaries(split):
        stays = load_stays(icu_data, split)
        kept = (stays.died >= 0) & (stays.lengths > 60)
        z = step_by_step(trial.model, torch.from_numpy(stays.values[stays.starts[kept, None] + np.arange(60)])).double()
        return np.hstack([z.mean(1), z.amin(1), z.amax(1), z[:, -1], stays.static[kept]]), stays.died[kept]

    probe = probe_for(trial.config, icu_data)
    expected = probe.fit(*summaries("train")).decision_function(summaries("validation")[0])
    np.testing.assert_allclose(trial.score("validation").per_patient["log_odds"], expected, atol=1e-3)


@pytest.mark.parametrize(("recipe", "config"), [(dgpvae.RECIPE, SMALL), (vae.ICU_RECIPE, vae.ICU_RECIPE.config())])
def test_disentanglement_is_scored_on_the_latents_of_whole_stays(icu_data, recipe, config):
    model, stays = recipe.build(config, icu_data, 0, CPU).model, load_stays(icu_data, "validation")
    encode, rows = encoder_of(model, icu_data), len(stays.values)
    whole = torch.cat([encode(stay[None])[0, 0] for stay in torch.from_numpy(stays.values).split([*stays.lengths])])
    (codes,) = concept_sample(icu_data, "validation", model.reach[0], rows, False, CPU).codes(encode)
    torch.testing.assert_close(codes, whole[draw_steps(stays.lengths, rows, False)])


@pytest.mark.parametrize(("width", "window"), [(1, 25), (2, 25), (7, 25), (20, 3)])
def test_a_pack_scores_as_a_plain_trial_at_any_width(icu_data, width, window):
    config = replace(SMALL, conv_width=width, window=window, probe_hours=3)
    pack = dgpvae.RECIPE.packing.build(config, icu_data, CPU, False)
    pack.add("only", config, 0, None)
    (found,), expected = (
        pack.score(["only"], "validation"),
        dgpvae.RECIPE.build(config, icu_data, 0, CPU).score("validation"),
    )
    torch.testing.assert_close(found.per_patient, expected.per_patient, rtol=0, atol=1e-3)
    assert found.metrics == pytest.approx(expected.metrics, abs=1e-3)
