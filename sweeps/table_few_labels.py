"""SDTNet against the UNet with 6% of ACDC's labels, each for its own preset's steps. Give both sweeps to --tuned."""

import sdtnet_acdc
import unet_acdc

from medsweep import Comparison, Condition

comparison = Comparison(
    methods={"SDTNet": sdtnet_acdc.sweep, "UNet": unet_acdc.sweep},
    conditions={"6%": Condition(["acdc"], {"label_fraction": 0.06})},
    seeds={"quick": 3, "full": 3},
)

if __name__ == "__main__":
    comparison.main()
