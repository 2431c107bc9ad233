from functools import cache

import pytest

from medsweep_models import dgpvae, vae
from sweeps import own_model
from tests import ward
from tests.models.own import risk_networks

SMALL = {"batch_size": 8, "conv_channels": 8, "encoder_widths": (16,), "decoder_widths": (8,), "latent_dim": 4}
LOOKS_AHEAD = risk_networks.recipe_with(score=risk_networks.scoring(lambda outputs: outputs[:, 2, 0]))
MODELS = {
    "dgpvae": (dgpvae.RECIPE, dgpvae.Config(**SMALL)),
    "dgpvae without labels": (dgpvae.RECIPE, dgpvae.Config(**SMALL, conv_width=4)),
    "adagvae": (vae.ICU_RECIPE, vae.ICU_RECIPE.config(latent_dim=2)),
    "the own-model example": (own_model.RECIPE, own_model.Config()),
    "pooled": (LOOKS_AHEAD, risk_networks.Config(mixing="pooled")),
    "bidirectional": (LOOKS_AHEAD, risk_networks.Config(mixing="bidirectional")),
}


@pytest.fixture(scope="session")
def icu_model(tmp_path_factory):
    """Gives the folder of one of MODELS. Their data's grid is as PhysioNet's: closed right, and of a set length."""

    @cache
    def folder(name):
        scratch = tmp_path_factory.mktemp("model")
        died = {} if "without labels" in name else {f"S{stay}": stay % 2 == 0 for stay in range(100)}
        return ward.exported(
            *MODELS[name], ward.shards(scratch, ward.rows(100), died, closed="right", min_steps=12), scratch
        )

    return folder


@pytest.fixture(scope="session", params=MODELS)
def any_icu_model(request, icu_model):
    return ward.loaded(icu_model(request.param))


@pytest.fixture(scope="session")
def model(icu_model):
    return ward.loaded(icu_model("dgpvae"))
