"""Sweep SDNet, which is SDTNet without its temporal transformer, on cardiac MRI or your own scans."""

from ray import tune

from medsweep import Budget, Sweep
from medsweep_models import sdtnet

sweep = Sweep(
    recipe=sdtnet.SDNET_RECIPE,
    data="acdc",
    space={
        "lambda0": tune.loguniform(5, 40),
        "lambda2": tune.loguniform(0.3, 15),
        "lambda_kl": tune.loguniform(0.01, 0.3),
        "modality_dim": tune.choice([4, 8, 16]),
        "anatomy_channels": tune.choice([6, 8, 12]),
    },
    presets={
        "quick": Budget(trials=4, steps=750, first_rung=250, settings=sdtnet.quick_settings(sdtnet.SDNetConfig)),
        "full": Budget(trials=48, steps=34_200, first_rung=3_800, finalists=5, seeds=3),
    },
    workers=1,
)

if __name__ == "__main__":
    sweep.main()
