"""The SDTNet paper's Table 1 (Valvano et al., 2019): three segmenters at five label fractions, over three folds."""

from collections.abc import Mapping
from dataclasses import replace

import sdnet_acdc
import sdtnet_acdc
import unet_acdc
from torch import Tensor

from medsweep import Comparison, Condition, Sweep
from medsweep_models import Objective, sdtnet

FOLDS = ["acdc", "acdc-fold1", "acdc-fold2"]
FRACTIONS = {"100%": 1.0, "25%": 0.25, "12.5%": 0.125, "6%": 0.06, "3%": 0.03}
PUBLISHED = {
    "SDTNet": ["0.858 ± 0.004", "0.837 ± 0.004", "0.795 ± 0.008", "0.742 ± 0.006", "0.637 ± 0.016"],
    "SDNet": ["0.851 ± 0.007", "0.816 ± 0.010", "0.781 ± 0.015", "0.722 ± 0.019", "0.569 ± 0.025"],
    "UNet": ["0.800 ± 0.004", "0.776 ± 0.010", "0.710 ± 0.017", "0.592 ± 0.014", "0.449 ± 0.095"],
}


def mean_over_slices(patients: Mapping[str, Tensor]) -> Tensor:
    return (patients["slice_dice"] * patients["slices"]).sum(-1) / patients["slices"].sum(-1)


def as_published(sweep: Sweep) -> Sweep:
    """Without the settings that our scripts add to the paper's."""
    quick = replace(sweep.presets["quick"], settings=sdtnet.quick_settings(sweep.recipe.config))
    return replace(sweep, space={}, presets={**sweep.presets, "quick": quick})


SWEEPS = {"SDTNet": sdtnet_acdc.sweep, "SDNet": sdnet_acdc.sweep, "UNet": unet_acdc.sweep}

comparison = Comparison(
    methods={name: as_published(sweep) for name, sweep in SWEEPS.items()},
    conditions={name: Condition(FOLDS, {"label_fraction": fraction}) for name, fraction in FRACTIONS.items()},
    seeds={"quick": 1, "full": 3},
    steps={"quick": 300},
    measures=["dice", Objective("slice_dice", "max", mean_over_slices)],
    published={"slice_dice": {method: dict(zip(FRACTIONS, row, strict=True)) for method, row in PUBLISHED.items()}},
    differences=[
        "The paper does not say how it averages Dice. Its code averages over 2D slices, as slice_dice does; dice is "
        "by volume, on the scan's own grid.",
        "Its grid is that of `medsweep prepare acdc --grid paper`. The default grid is finer, and finds the heart.",
        "Our masks are averaged over the orientations that agree, and cleaned. Its masks are the network's own.",
        "Its folds, its labelled patients and its UNet are not published, so these are ours.",
        "Its code shows the discriminator the masks of all training patients. Ours sees only the labelled ones'.",
        "--preset quick has a quarter of the paper's width, 20 times its learning rate and under 1% of full's steps.",
    ],
)

if __name__ == "__main__":
    comparison.main()
