"""The autoencoders' plain trials on a GPU, against the same on a CPU."""

from importlib.util import find_spec

import pytest
import torch

from medsweep_models import dgpvae, vae

SMALL_FRAMES = {"downsample": 4, "latent_dim": 4, "batch_size": 4}
AUTOENCODERS = {
    "dgpvae": (dgpvae.RECIPE, "icu_data", {"batch_size": 8, "conv_channels": 16, "decoder_widths": (32,)}),
    "dgpvae on images": (dgpvae.IMAGE_RECIPE, "image_data", {**SMALL_FRAMES, "front_end_channels": 4}),
    "adagvae on ICU series": (vae.ICU_RECIPE, "icu_data", {}),
    **{name: (recipe, "image_data", SMALL_FRAMES) for name, recipe in vae.IMAGE_RECIPES.items()},
}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("recipe", "data", "settings"), AUTOENCODERS.values(), ids=AUTOENCODERS)
def test_cuda_trains_scores_and_draws_as_a_cpu_does(recipe, data, settings, request):
    config, data = recipe.config(**settings), request.getfixturevalue(data)
    on_cuda, on_cpu = (recipe.build(config, data, 0, torch.device(name)) for name in ("cuda", "cpu"))
    assert on_cuda.score("validation").metrics == pytest.approx(on_cpu.score("validation").metrics, abs=0.02)
    found, expected = ({name: term.item() for name, term in trial.step().items()} for trial in (on_cuda, on_cpu))
    assert found == pytest.approx(expected, rel=0.02, abs=0.01)
    if find_spec("matplotlib"):
        assert recipe.figures(on_cuda).keys() == recipe.figures(on_cpu).keys()
