"""Sweep DGP-VAE's β, latent size, length scales, outcome loss, rate and widths on ICU time series."""

from ray import tune

from medsweep import Budget, PerChannel, Sweep
from medsweep_models import dgpvae

sweep = Sweep(
    recipe=dgpvae.RECIPE,
    data="hirid",
    space={
        "beta": tune.loguniform(0.003, 1),
        "latent_dim": tune.choice([4, 8, 16, 32]),
        "length_scales": PerChannel(tune.loguniform(1, 40), count="latent_dim"),
        "posterior": tune.choice(["paper", "signed"]),
        "outcome_weight": tune.loguniform(10, 300),
        "learning_rate": tune.loguniform(1e-3, 8e-3),
        "encoder_widths": tune.choice([(64,), (128,)]),
        "decoder_widths": tune.choice([(64,), (128, 128)]),
        "conv_channels": 64,
        "conv_width": 4,
        "look_ahead": False,
        "sees_mask": True,
        "sees_static": True,
        "rotation": "sparsity",
    },
    presets={
        "quick": Budget(trials=18, steps=360, first_rung=40, finalists=2, seeds=2),
        "full": Budget(trials=512, steps=32_400, first_rung=1_200, finalists=5, seeds=3, exact_rows=20_000),
    },
)

if __name__ == "__main__":
    sweep.main()
