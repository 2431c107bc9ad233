"""A registered segmenter: a raw volume in, its mask out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from medsweep_datasets.scans.preprocessing import Resampler, View

SLICES_AT_ONCE = 16


class Segmenter:
    kind = "scans"

    def __init__(
        self,
        run_network: Callable[..., np.ndarray],
        settings: dict[str, Any],
        synthesis: Callable[..., np.ndarray] | None = None,
    ) -> None:
        self._segment, self._synthesis = run_network, synthesis
        self._groups, self._needs_pathology = settings["groups"], settings["needs_pathology"]
        self._view, self._pixel_range_mm = View(**settings["view"]), settings["pixel_range_mm"]

    def predict(self, scan: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From `image` (X, Y, slices) and `spacing` in mm, the `mask` on the same grid."""
        if not isinstance(scan, Mapping) or not {"image", "spacing"} <= scan.keys():
            raise ValueError("the input must be a dict of `image`, one volume, and `spacing`, its voxel sizes in mm")
        image, resampler = self._checked(scan["image"], scan["spacing"])
        slices, _ = resampler.image_in(image)
        masks = [resampler.mask_out(batch) for batch in _in_batches(self._segment, slices[:, None])]
        return {"mask": np.concatenate(masks, axis=-1)}

    def synthesise(
        self, image: np.ndarray, spacing: np.ndarray, phases: Sequence[float], pathology: str | None = None
    ) -> dict[str, np.ndarray]:
        """From a volume at ED, `image` and `mask` (X, Y, slices, phases). Phase 0 is ED and 1 is ES."""
        if self._synthesis is None:
            raise ValueError("only SDTNet can synthesise, and this model has no temporal transformer")
        group = [name == (pathology or "").upper() for name in self._groups]
        if (self._needs_pathology or pathology) and not any(group):
            raise ValueError(f"synthesis needs a pathology that is one of {', '.join(self._groups)}")
        if not len(phases) or not all(0 <= phase <= 1 for phase in phases):
            raise ValueError("synthesis needs one or more phases from 0, which is ED, to 1, which is ES")
        image, resampler = self._checked(image, spacing)
        slices, intensity = resampler.image_in(image)
        images, masks = [], []
        for phase in phases:
            codes = np.tile([0, phase, *group], (len(slices), 1))
            outputs = np.concatenate(list(_in_batches(self._synthesis, slices[:, None], codes)))
            images.append(resampler.image_out(intensity.undo(outputs[:, 0]), outside=image))
            masks.append(resampler.mask_out(outputs[:, 1:]))
        return {"image": np.stack(images, axis=-1).astype(np.float32), "mask": np.stack(masks, axis=-1)}

    def _checked(self, image: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, Resampler]:
        image, spacing = np.asarray(image), np.asarray(spacing)
        for name, array in (("image", image), ("spacing", spacing)):
            if array.dtype.kind not in "iuf":
                raise ValueError(f"`{name}` must be an array of real numbers, not of {array.dtype.name}")
        if spacing.ndim != 1:
            raise ValueError(f"`spacing` must be a voxel's three sizes in mm, and has the shape {spacing.shape}")
        resampler, (low, high) = Resampler(image.shape, spacing, self._view), self._pixel_range_mm
        if not (np.isfinite(spacing) & (spacing > 0)).all():
            raise ValueError("`spacing` must be three positive sizes in mm")
        if not all(low <= pixel <= high for pixel in spacing[:2]):
            raise ValueError(
                f"its pixels are far from the size of the training scans': this model takes {low:g} to {high:g} mm. "
                "Check that the spacing is in mm"
            )
        return image, resampler


def _in_batches(network: Callable[..., np.ndarray], *inputs: np.ndarray) -> Iterator[np.ndarray]:
    starts = range(0, len(inputs[0]), SLICES_AT_ONCE)
    batches = ([array[start : start + SLICES_AT_ONCE].astype(np.float32) for array in inputs] for start in starts)
    return (network(*batch) for batch in batches)
