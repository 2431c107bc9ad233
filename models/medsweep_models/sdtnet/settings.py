"""What a trial's wrapper is built from, to be scored and to be registered."""

from itertools import chain
from typing import Any

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.scans.preprocessing import PIXEL_MM_RANGE
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.segmentation.classes import right_ventricle_among
from medsweep_models.segmentation.patients import stacks_by_patient

PIXEL_MARGIN = 3  # times finer or coarser than any scan that was swept. Centimetres for millimetres are 10.


def wrapper_settings(model: UNet, batches: Batches, data: Shards) -> dict[str, Any]:
    about = data.manifest.settings
    return {
        "view": about["view"],
        "classes": about["classes"],
        "channel": about.get("channel", 0),
        "channels": about.get("channels", 1),
        "axes": about.get("axes", ""),
        "pixel_range_mm": list(data.cached(_pixel_range_mm)),
        "landmarks": list(batches.priors.landmarks),
        "organs": list(batches.priors.organs),
        "right_ventricle": right_ventricle_among(about["classes"]),
        "is_sided": batches.priors.is_sided,
        "trained_on_all_orientations": batches.augmentation.turns,
        "groups": GROUPS,
        "needs_pathology": isinstance(model, SDTNet) and model.config.condition_on_pathology,
    }


def _pixel_range_mm(data: Shards) -> tuple[float, float]:
    """The pixel sizes that a registered model takes."""
    patients = chain(stacks_by_patient(data, "train"), stacks_by_patient(data, "validation"))
    sizes = [float(pixel) for stacks in patients for stack in stacks for pixel in stack.spacing[:2]]
    low, high = PIXEL_MM_RANGE
    return max(low, float(f"{min(sizes) / PIXEL_MARGIN:.2g}")), min(high, float(f"{max(sizes) * PIXEL_MARGIN:.2g}"))
