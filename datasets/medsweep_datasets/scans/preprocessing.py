"""From a scanner's volume to a model's slices, and back.

Registered models embed this file, so it imports only NumPy and the standard library.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

PAPER_SIZE = 128
SIDE_STEP = 16  # the networks halve a slice four times
MAX_SIDE = 4096
PIXEL_MM_RANGE = (0.01, 10.0)
SLICE_MM_RANGE = (0.01, 50.0)


@dataclass(frozen=True)
class View:
    """The plan that is stored with shards: how a model sees their scans. The defaults are the SDTNet paper's grid.

    size: the side of the square that a model trains on, in pixels.
    field: the side of the square that the shards hold.
    finds_heart: the field lies around the heart, and a model looks for it in a new scan. Otherwise the field lies
        around each slice's centre, and is all that a model sees.
    """

    pixel_mm: float
    clipped_percent: float  # at either end of a volume's intensities
    labels: Sequence[int]  # 0, the background, comes first
    size: int = PAPER_SIZE
    field: int = PAPER_SIZE
    scaling: Literal["quartiles", "range"] = "quartiles"
    finds_heart: bool = False

    @property
    def label_type(self) -> np.dtype:
        return np.min_scalar_type(max(self.labels))

    def stored(self) -> dict[str, object]:
        """Without its defaults, so that shards on the paper's grid have one digest in every format."""
        return {name: value for name, value in vars(self).items() if value != getattr(View, name, None)}


@dataclass(frozen=True)
class Intensity:
    """A volume's own scale: x ← (clip(x, low, high) - zero) / unit."""

    low: float
    high: float
    zero: float
    unit: float

    @classmethod
    def of(cls, pixels: np.ndarray, view: View) -> "Intensity":
        percents = [view.clipped_percent, 25, 50, 75, 100 - view.clipped_percent]
        low, lower_quartile, median, upper_quartile, high = np.percentile(pixels, percents).tolist()
        if view.scaling == "range":  # blood is among the brightest tissues, so the clip lies well above the range
            unit = high - low or float(pixels.max()) - low or 1.0
            return cls(low, low + 2 * unit, low, unit)
        # A volume that is mostly padding has next to no interquartile range.
        return cls(low, high, median, max(upper_quartile - lower_quartile, (high - low) / 20) or 1.0)

    def apply(self, slices: np.ndarray) -> np.ndarray:
        return (slices.clip(self.low, self.high) - self.zero) / self.unit

    def undo(self, slices: np.ndarray) -> np.ndarray:
        return slices * self.unit + self.zero


def whole_side(pixels: float) -> int:
    """The least side of at least so many pixels that the networks take."""
    return SIDE_STEP * max(2, math.ceil(round(pixels / SIDE_STEP, 3)))


def slices_last(spacing: np.ndarray) -> list[int]:
    """An order of the three axes. Slices lie along one whose voxels are over twice as long, or else along the third."""
    thick = int(np.argmax(spacing))
    if spacing[thick] <= 2 * np.median(spacing):
        thick = 2
    return [*(axis for axis in range(3) if axis != thick), thick]


def within_padding(volume: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of (X, Y, slices) from the first to the last that hold more than its least value."""
    is_filled = (volume > volume.min()).any(2)
    rows, columns = (np.flatnonzero(is_filled.any(other)) for other in (1, 0))
    return (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)) if len(rows) else (slice(None),) * 2


def check_volume(shape: tuple[int, ...], spacing: np.ndarray) -> None:
    """Of a volume whose slices lie along the third axis."""
    if len(shape) != 3 or 0 in shape or max(shape) > MAX_SIDE:
        raise ValueError(f"a volume must be (X, Y, slices) with sides of 1 to {MAX_SIDE}, not {shape}")
    if len(spacing) != 3:
        raise ValueError(f"spacing must give a voxel's three sizes in mm, and has {len(spacing)} numbers")
    low, high = PIXEL_MM_RANGE
    found = " × ".join(f"{pixel:g}" for pixel in spacing[:2])
    if not all(low <= pixel <= high for pixel in spacing[:2]):
        raise ValueError(f"its pixels measure {found} mm, and must measure {low:g} to {high:g} mm")
    if max(spacing[:2]) > 2 * min(spacing[:2]):
        raise ValueError(f"its pixels measure {found} mm, and one side may be at most twice the other")


def check_slices(spacing: np.ndarray) -> None:
    """A mask does not depend on their distance, and a volume in mL does."""
    low, high = SLICE_MM_RANGE
    if not low <= spacing[2] <= high:
        raise ValueError(f"its slices lie {spacing[2]:g} mm apart, and must lie {low:g} to {high:g} mm apart")


class Resampler:
    """Between volumes (X, Y, slices) and a model's (slices, side, side). Slices are never mixed.

    The square is the view's field, unless `side` is given. Its centre lies `offset` of its own pixels from the slice's.
    Each direction is one matrix for each axis, so pixel centres stay aligned at any spacing.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        spacing: np.ndarray,
        view: View,
        side: int | None = None,
        offset: Sequence[int] = (0, 0),
    ) -> None:
        check_volume(shape, spacing)
        self._view, self._side = view, side or view.field
        self._inward, self._outward, self._inside = [], [], []
        for length, pixel_mm, shift in zip(shape[:2], spacing[:2], offset, strict=True):
            scale, centre = view.pixel_mm / float(pixel_mm), (self._side - 1) / 2 - shift
            on_volume = (np.arange(self._side) - centre) * scale + (length - 1) / 2
            on_model = (np.arange(length) - (length - 1) / 2) / scale + centre
            self._inward.append(_linear_weights(on_volume, length, width=max(scale, 1)))
            self._outward.append(_linear_weights(on_model, self._side, width=1))
            self._inside.append((_within(on_volume, length), _within(on_model, self._side)))

    def image_in(self, volume: np.ndarray, is_around_heart: bool = True) -> tuple[np.ndarray, Intensity]:
        """In float16, as shards hold it, so that a registered model sees exactly what training did."""
        if not np.isfinite(volume).all():
            raise ValueError("it holds voxels that are not finite numbers")
        slices, view = self._in(volume), self._view
        if view.scaling == "quartiles":
            intensity = Intensity.of(slices, view)
            return intensity.apply(slices).astype(np.float16), intensity
        measured = self._on_scan()
        if view.finds_heart and is_around_heart:
            is_central = np.abs(np.arange(self._side) - (self._side - 1) / 2) < view.size / 2
            measured = measured & np.outer(is_central, is_central)
        intensity = Intensity.of(slices[:, measured] if measured.any() else slices, view)
        return (intensity.apply(slices) * self._on_scan()).astype(np.float16), intensity

    def mask_in(self, mask: np.ndarray) -> np.ndarray:
        """Each pixel takes the class that covers most of it. Padding is background."""
        present = np.flatnonzero(np.isin(self._view.labels, mask))
        shares = np.stack([self._in(mask == self._view.labels[place]) for place in present.tolist()])
        return (present[shares.argmax(0)] * self._on_scan()).astype(np.uint8)

    def image_out(self, slices: np.ndarray, outside: np.ndarray | int) -> np.ndarray:
        return np.where(self.seen(), np.moveaxis(self._out(slices), 0, -1), outside)

    def mask_out(self, probabilities: Iterable[np.ndarray]) -> np.ndarray:
        """(slices, classes, side, side) -> (X, Y, slices), with background outside the square."""
        labels = np.array(self._view.labels, self._view.label_type)
        return np.stack([labels[self._out(one_slice).argmax(0)] for one_slice in probabilities], axis=-1) * self.seen()

    def seen(self) -> np.ndarray:
        (_, rows), (_, columns) = self._inside
        return np.outer(rows, columns)[..., None]

    def cuts(self, mask: np.ndarray) -> bool:
        """Whether a mask (X, Y, slices) reaches an edge of the square beyond which the scan goes on."""
        for axis, (_, is_seen) in enumerate(self._inside):
            is_near_unseen = np.convolve(~is_seen, np.ones(5))[2:-2] > 0
            if mask.compress(is_near_unseen, axis).any():
                return True
        return False

    def _on_scan(self) -> np.ndarray:
        (rows, _), (columns, _) = self._inside
        return np.outer(rows, columns)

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
