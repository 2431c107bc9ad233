"""What a trial's wrapper is built from, to be scored and to be registered."""

from itertools import chain
from typing import Any

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.scans.preprocessing import PIXEL_MM_RANGE
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.segmentation.classes import right_ventricle_among
from medsweep_models.segmentation.patients import stacks_by_patient

PIXEL_MARGIN = 3  # times finer or coarser than any scan that was swept. Centimetres for millimetres are 10.


def wrapper_settings(model: UNet, batches: Batches, data: Shards) -> dict[str, Any]:
    about, spacings = data.manifest.settings, data.cached(_spacings)
    return {
        "view": about["view"],
        "classes": about["classes"],
        "channel": about.get("channel", 0),
        "channels": about.get("channels", 1),
        "axes": about.get("axes", ""),
        "pixel_range_mm": _pixel_range_mm(spacings[:, :2]),
        "takes_placeholders": bool(np.isclose(spacings, 1, atol=0.1).all(1).any()),  # whose voxels measure 1 mm
        "landmarks": list(batches.priors.landmarks),
        "organs": list(batches.priors.organs),
        "right_ventricle": right_ventricle_among(about["classes"]),
        "is_sided": batches.priors.is_sided,
        "trained_on_all_orientations": batches.augmentation.turns,
        "groups": GROUPS,
        "needs_pathology": isinstance(model, SDTNet) and model.config.condition_on_pathology,
    }


def _spacings(data: Shards) -> np.ndarray:
    patients = chain(stacks_by_patient(data, "train"), stacks_by_patient(data, "validation"))
    return np.array([stack.spacing for stacks in patients for stack in stacks])


def _pixel_range_mm(sizes: np.ndarray) -> list[float]:
    """The pixel sizes that a registered model takes."""
    finest, coarsest = (float(f"{size:.2g}") for size in (sizes.min() / PIXEL_MARGIN, sizes.max() * PIXEL_MARGIN))
    return [max(PIXEL_MM_RANGE[0], finest), min(PIXEL_MM_RANGE[1], coarsest)]
