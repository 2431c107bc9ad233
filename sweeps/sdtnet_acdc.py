"""Sweep SDTNet's loss weights, latent sizes, warm-up and teacher on cardiac MRI."""

from ray import tune

from medsweep import Budget, Sweep
from medsweep_models import sdtnet

QUICK = sdtnet.quick_settings(sdtnet.Config) | {"peak_rate": 4e-3, "patch_share": 0.75}

sweep = Sweep(
    recipe=sdtnet.RECIPE,
    data="acdc",
    space={
        # Adam ignores a common scale, so lambda1 stays at 1.
        "lambda0": tune.loguniform(4, 20),
        "lambda2": tune.loguniform(0.01, 0.3),
        "lambda3": tune.loguniform(0.1, 0.5),
        "lambda_kl": tune.loguniform(0.003, 0.03),
        "modality_dim": tune.choice([4, 8, 16]),
        "anatomy_channels": tune.choice([6, 8, 12]),
        "peak_rate": tune.loguniform(1e-4, 2e-3),
        # None of the rest is in the paper.
        "warmup_cycles": tune.uniform(0.65, 0.8),
        "teacher_cycles": tune.choice([0.25, 0.34]),
        "ramp_cycles": 0.05,
        "soft_anatomy": True,
        "transformer": "warp",
        "detach_target": True,
        "augmentation": "strong",
        "supervised_loss": "batch",
    },
    presets={
        "quick": Budget(trials=4, steps=2400, first_rung=2400, settings=QUICK),
        "full": Budget(trials=48, steps=34_200, first_rung=3_800, finalists=5, seeds=3),
    },
    workers=1,
)

if __name__ == "__main__":
    sweep.main()
