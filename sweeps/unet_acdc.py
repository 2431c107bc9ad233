"""Train the supervised baseline, a UNet, on cardiac MRI. It has no loss weights, so only its rate is swept."""

from ray import tune

from medsweep import Budget, Sweep
from medsweep_models import sdtnet

QUICK = sdtnet.quick_settings(sdtnet.UNetConfig) | {"peak_rate": 4e-3, "patch_share": 0.75}

sweep = Sweep(
    recipe=sdtnet.UNET_RECIPE,
    data="acdc",
    space={"peak_rate": tune.loguniform(5e-5, 2e-3), "augmentation": "strong", "supervised_loss": "batch"},
    presets={
        "quick": Budget(trials=1, steps=5000, first_rung=5000, settings=QUICK),  # as long as a trial of SDTNet takes
        "full": Budget(trials=9, steps=34_200, first_rung=3_800, finalists=2, seeds=3),
    },
    workers=1,
)

if __name__ == "__main__":
    sweep.main()
