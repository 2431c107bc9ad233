"""SDTNet, with the SDNet and the UNet that it is compared with.

Valvano, Chartsias, Leo and Tsaftaris, "Temporal Consistency Objectives Regularize the Learning of Disentangled
Representations", 2019.
"""

from medsweep_models.sdtnet.config import Config, SDNetConfig, UNetConfig, quick_settings
from medsweep_models.sdtnet.model import SDNet, SDTNet, UNet
from medsweep_models.sdtnet.recipe import RECIPE, SDNET_RECIPE, UNET_RECIPE

__all__ = [
    "RECIPE",
    "SDNET_RECIPE",
    "UNET_RECIPE",
    "Config",
    "SDNet",
    "SDNetConfig",
    "SDTNet",
    "UNet",
    "UNetConfig",
    "quick_settings",
]
