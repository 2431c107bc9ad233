"""What any registered segmenter records of the scans that it was swept on."""

import math
from itertools import chain
from typing import Any

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.scans.preprocessing import PIXEL_MM_RANGE
from medsweep_models.segmentation.patients import stacks_by_patient

PIXEL_MARGIN = 3  # times finer or coarser than any scan that was swept. Centimetres for millimetres are 10.


def scan_settings(data: Shards) -> dict[str, Any]:
    about, spacings = data.manifest.settings, data.cached(_spacings)
    return {
        "view": about["view"],
        "classes": about["classes"],
        "channel": about.get("channel", 0),
        "channels": about.get("channels", 1),
        "axes": about.get("axes", ""),
        "pixel_range_mm": _pixel_range_mm(spacings[:, :2]),
        "takes_placeholders": bool(np.isclose(spacings, 1, atol=0.1).all(1).any()),  # whose voxels measure 1 mm
    }


def made_up_scan(settings: dict[str, Any], slices: int = 2) -> dict[str, np.ndarray]:
    return {
        "image": np.random.default_rng(0).integers(300, size=(12, 10, slices)).astype(np.float32),
        "spacing": np.array([*[math.sqrt(math.prod(settings["pixel_range_mm"]))] * 2, 10], np.float32),
    }


def _spacings(data: Shards) -> np.ndarray:
    patients = chain(stacks_by_patient(data, "train"), stacks_by_patient(data, "validation"))
    return np.array([stack.spacing for stacks in patients for stack in stacks])


def _pixel_range_mm(sizes: np.ndarray) -> list[float]:
    """The pixel sizes that a registered model takes."""
    finest, coarsest = (float(f"{size:.2g}") for size in (sizes.min() / PIXEL_MARGIN, sizes.max() * PIXEL_MARGIN))
    return [max(PIXEL_MM_RANGE[0], finest), min(PIXEL_MM_RANGE[1], coarsest)]
