"""A DGP-VAE sweep whose files are small enough to keep."""

from dataclasses import replace

from ray import tune

from medsweep import Budget, PerChannel, Sweep
from medsweep_models import dgpvae

SMALL = {"conv_channels": 4, "conv_width": 3, "encoder_widths": (8,), "decoder_widths": (8,), "latent_dim": 4}

sweep = Sweep(
    recipe=replace(dgpvae.RECIPE, paper=SMALL),
    data="demo",
    space={
        **SMALL,
        "precision": "float32",
        "beta": tune.loguniform(0.01, 8),
        "length_scales": PerChannel(tune.loguniform(1, 40), count="latent_dim"),
    },
    presets={"quick": Budget(trials=4, steps=18, first_rung=6, finalists=1, seeds=2)},
)

if __name__ == "__main__":
    sweep.main()
