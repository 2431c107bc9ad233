"""Clinical indices, from masks on their original grid."""

import math

import numpy as np

from medsweep_datasets.cardiac.patients import CLASSES
from medsweep_datasets.scans.stacks import millilitres

MYOCARDIUM_G_PER_ML = 1.05

Volumes = dict[str, float]  # of each class, in mL
UNKNOWN_VOLUMES: Volumes = dict.fromkeys(CLASSES.values(), math.nan)


def volumes_of(mask: np.ndarray, spacing: np.ndarray) -> Volumes:
    return millilitres(mask, spacing, CLASSES)


def clinical_indices(ed: Volumes, es: Volumes) -> dict[str, float]:
    """An ejection fraction is NaN where its ventricle is empty at ED."""
    indices = {}
    for ventricle in ("lv", "rv"):
        full, emptied = ed[ventricle], es[ventricle]
        indices[f"{ventricle}_edv_ml"], indices[f"{ventricle}_esv_ml"] = full, emptied
        indices[f"{ventricle}_ef_pct"] = 100 * (full - emptied) / full if full else math.nan
    return {**indices, "myo_mass_g": ed["myo"] * MYOCARDIUM_G_PER_ML}
