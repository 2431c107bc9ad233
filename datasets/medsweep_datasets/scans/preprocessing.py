"""From a scanner's volume to a model's slices, and back.

Registered models embed this file, so it imports only NumPy and the standard library.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SIZE = 128
MAX_SIDE = 4096
PIXEL_MM_RANGE = (0.01, 10.0)


@dataclass(frozen=True)
class View:
    """How a model sees a data set: SIZE pixels a side about each slice's centre, and a class for each label."""

    pixel_mm: float
    clipped_percent: float  # at either end of a volume's intensities
    labels: Sequence[int]  # 0, the background, comes first

    @property
    def label_type(self) -> np.dtype:
        return np.min_scalar_type(max(self.labels))


@dataclass(frozen=True)
class Intensity:
    """A volume's own scale: x ← (clip(x, low, high) - P50) / (P75 - P25)."""

    low: float
    high: float
    median: float
    spread: float

    @classmethod
    def of(cls, slices: np.ndarray, clipped_percent: float) -> "Intensity":
        percents = [clipped_percent, 25, 50, 75, 100 - clipped_percent]
        low, lower_quartile, median, upper_quartile, high = np.percentile(slices, percents).tolist()
        # A volume that is mostly padding has next to no interquartile range.
        return cls(low, high, median, max(upper_quartile - lower_quartile, (high - low) / 20) or 1.0)

    def apply(self, slices: np.ndarray) -> np.ndarray:
        return (slices.clip(self.low, self.high) - self.median) / self.spread

    def undo(self, slices: np.ndarray) -> np.ndarray:
        return slices * self.spread + self.median


def check_volume(shape: tuple[int, ...], spacing: np.ndarray) -> None:
    if len(shape) != 3 or 0 in shape or max(shape) > MAX_SIDE:
        raise ValueError(f"a volume must be (X, Y, slices) with sides of 1 to {MAX_SIDE}, not {shape}")
    if len(spacing) != 3:
        raise ValueError(f"spacing must give a voxel's three sizes in mm, and has {len(spacing)} numbers")
    low, high = PIXEL_MM_RANGE
    if not all(low <= pixel <= high for pixel in spacing[:2]):
        found = " × ".join(f"{pixel:g}" for pixel in spacing[:2])
        raise ValueError(f"its pixels measure {found} mm, and must measure {low:g} to {high:g} mm")
    if max(spacing[:2]) > 2 * min(spacing[:2]):
        found = " × ".join(f"{size:g}" for size in spacing)
        raise ValueError(f"its voxels measure {found} mm, and its slices must lie along the third axis")


class Resampler:
    """Between volumes (X, Y, slices) and the model's (slices, SIZE, SIZE). Slices are never mixed.

    Each direction is one matrix for each axis, so pixel centres stay aligned at any spacing.
    """

    def __init__(self, shape: tuple[int, ...], spacing: np.ndarray, view: View) -> None:
        check_volume(shape, spacing)
        self._view = view
        self._inward, self._outward, self._inside = [], [], []
        for side, pixel_mm in zip(shape[:2], spacing[:2], strict=True):
            scale = view.pixel_mm / float(pixel_mm)
            on_volume = (np.arange(SIZE) - (SIZE - 1) / 2) * scale + (side - 1) / 2
            on_model = (np.arange(side) - (side - 1) / 2) / scale + (SIZE - 1) / 2
            self._inward.append(_linear_weights(on_volume, side, width=max(scale, 1)))
            self._outward.append(_linear_weights(on_model, SIZE, width=1))
            self._inside.append((_within(on_volume, side), _within(on_model, SIZE)))

    def image_in(self, volume: np.ndarray) -> tuple[np.ndarray, Intensity]:
        """In float16, as shards hold it, so that a registered model sees exactly what training did."""
        if not np.isfinite(volume).all():
            raise ValueError("it holds voxels that are not finite numbers")
        slices = self._in(volume)
        intensity = Intensity.of(slices, self._view.clipped_percent)
        return intensity.apply(slices).astype(np.float16), intensity

    def mask_in(self, mask: np.ndarray) -> np.ndarray:
        """Each pixel takes the class that covers most of it. Padding is background."""
        present = np.flatnonzero(np.isin(self._view.labels, mask))
        shares = np.stack([self._in(mask == self._view.labels[place]) for place in present.tolist()])
        (rows, _), (columns, _) = self._inside
        return (present[shares.argmax(0)] * np.outer(rows, columns)).astype(np.uint8)

    def image_out(self, slices: np.ndarray, outside: np.ndarray | int) -> np.ndarray:
        return np.where(self.seen(), np.moveaxis(self._out(slices), 0, -1), outside)

    def mask_out(self, probabilities: np.ndarray) -> np.ndarray:
        """(slices, classes, SIZE, SIZE) -> (X, Y, slices), with background outside the field of view."""
        labels = np.array(self._view.labels, self._view.label_type)
        return np.stack([labels[self._out(one_slice).argmax(0)] for one_slice in probabilities], axis=-1) * self.seen()

    def seen(self) -> np.ndarray:
        (_, rows), (_, columns) = self._inside
        return np.outer(rows, columns)[..., None]

    def _in(self, volume: np.ndarray) -> np.ndarray:
        rows, columns = self._inward
        return rows @ np.ascontiguousarray(np.moveaxis(volume, -1, 0), np.float32) @ columns.T

    def _out(self, planes: np.ndarray) -> np.ndarray:
        rows, columns = self._outward
        return rows @ np.ascontiguousarray(planes, np.float32) @ columns.T


def _linear_weights(positions: np.ndarray, side: int, width: float) -> np.ndarray:
    """(positions, side). A triangle wider than a pixel averages as it shrinks. Past its edge, an image repeats it."""
    weights = np.maximum(1 - np.abs(np.arange(side) - positions.clip(0, side - 1)[:, None]) / width, 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _within(positions: np.ndarray, side: int) -> np.ndarray:
    return (positions >= -0.5) & (positions <= side - 0.5)
