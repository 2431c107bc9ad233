"""A data set's plan, from its training scans: the pixel size, the side of a slice and the axes, as in nnU-Net."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.scans.nifti import Scan
from medsweep_datasets.scans.preprocessing import PIXEL_MM_RANGE, View, whole_side

CLIPPED_PERCENT = 0.5  # as nnU-Net clips CT. More would flatten a small bright organ.
FIELD_PERCENTILE = 95  # of the scans' widths, so that one very wide scan does not pad all the others
LARGEST_FIELD = 1024
LARGEST_SIZE = 256  # a wider field trains in patches


def check_flags(field_mm: float | None, pixel_mm: float | None) -> None:
    if field_mm is not None and not 1 <= field_mm <= 10_000:
        raise InputError(f"--field-mm is a width from 1 to 10,000 mm, not {field_mm:g}.")
    low, high = PIXEL_MM_RANGE
    if pixel_mm is not None and not low <= pixel_mm <= high:
        raise InputError(f"--pixel-mm is a size from {low:g} to {high:g} mm, not {pixel_mm:g}.")


def usual_axes(scans: Sequence[Scan]) -> str:
    counts = Counter(sorted(filter(None, (scan.axes for scan in scans))))
    return counts.most_common(1)[0][0] if counts else ""


def plan_view(scans: Sequence[Scan], labels: list[int], field_mm: float | None, pixel_mm: float | None) -> View:
    pixel_mm = pixel_mm or float(f"{np.median([scan.spacing[:2].min() for scan in scans]):.3g}")
    widths = [max(scan.voxels.shape[:2] * scan.spacing[:2]) for scan in scans]
    width = field_mm or round(float(np.percentile(widths, FIELD_PERCENTILE)), 1)
    field = min(whole_side(width / pixel_mm - 1), LARGEST_FIELD)
    if field_mm or width > (field + 1) * pixel_mm:
        pixel_mm = width / field
    return View(pixel_mm, CLIPPED_PERCENT, labels, min(field, LARGEST_SIZE), field, scaling="range")


def refuse_placeholders(scans: Sequence[Scan]) -> None:
    """Among scans of another spacing, one of 1 mm with no place in a scanner has lost its own."""
    lost = [scan for scan in scans if scan.has_placeholder_spacing]
    real = [scan.spacing for scan in scans if not scan.has_placeholder_spacing]
    if lost and real and not np.allclose(usual := np.median(real, axis=0), 1, atol=0.1):
        raise InputError(
            f"{lost[0].path} has voxels of 1 mm and no position, as an array saved with np.eye(4) does, and so have "
            f"{len(lost) - 1:,} more. The others' measure {' × '.join(f'{size:.3g}' for size in usual)} mm. "
            "Save these with their true affine."
        )
