"""What no heart has. The limits lie well beyond ACDC's extremes, such as a left ventricle of 19 mL at ES."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from medsweep_datasets.scans.nifti import Scan
from medsweep_datasets.scans.preprocessing import within_padding

USUAL_SPACING = np.array([1.5, 1.5, 10], np.float32)

_PIXEL_MM, _SLICE_MM = (0.3, 4.0), (0.3, 25.0)
_LV = 3
_WIDEST_APEX = 0.7  # of the left ventricle's widest slice
_WALL_RATIO = 1.8
_LIMITS = {
    "lv_edv_ml": (20, 800),
    "lv_esv_ml": (3, 750),
    "lv_ef_pct": (0, 95),
    "rv_edv_ml": (15, 700),
    "rv_esv_ml": (2, 650),
    "rv_ef_pct": (0, 95),
    "myo_mass_g": (15, 700),
}


def spacing_fault(scan: Scan, settings: Mapping[str, Any] | None = None) -> str | None:
    """Why a scan's voxel sizes cannot be a heart's, or cannot be for the model that has these settings."""
    if scan.has_placeholder_spacing:
        return "its voxels of 1 mm are a placeholder, as np.eye(4) gives"
    pixels = scan.spacing[:2]
    ranges = [_PIXEL_MM, (settings or {}).get("pixel_range_mm") or _PIXEL_MM]
    fits = all(low <= pixel <= high for low, high in ranges for pixel in pixels) and pixels.max() <= 2 * pixels.min()
    if not (fits and _SLICE_MM[0] <= scan.spacing[2] <= _SLICE_MM[1]):
        sizes = " × ".join(f"{size:g}" for size in scan.spacing)
        return f"its voxels measure {sizes} mm, which is far from a heart scan's: check that the spacing is in mm"
    return None


def coverage_faults(volume: np.ndarray, mask: np.ndarray) -> Iterator[str]:
    """Whether the scan holds the whole heart. Padding is no part of a scan."""
    inside = mask[within_padding(volume)]
    if inside[[0, -1]].any() or inside[:, [0, -1]].any():
        yield "the heart reaches the edge of the scan"
    areas = np.count_nonzero(mask == _LV, axis=(0, 1))
    if areas[[0, -1]].min() > _WIDEST_APEX * areas.max():
        yield "the slices end before the apex"


def wall_faults(ed_ml: float, es_ml: float) -> Iterator[str]:
    """Muscle keeps its volume as it contracts."""
    if max(ed_ml, es_ml) > _WALL_RATIO * min(ed_ml, es_ml):
        yield "the myocardium has another volume at ES than at ED"


def index_faults(indices: Mapping[str, float]) -> Iterator[str]:
    """They quote no value, since they reach the terminal."""
    for name, (low, high) in _LIMITS.items():
        if indices[name] <= low or indices[name] > high:
            yield f"{name} is not within {low} to {high}"
