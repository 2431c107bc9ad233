"""A registered segmenter: a raw volume in, its mask out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from medsweep_datasets.scans.preprocessing import Resampler, View, check_volume, slices_last
from medsweep_models.segmentation.cleaning import without_doubtful_base, without_strays
from medsweep_models.segmentation.locating import heart_offset, with_dark_air
from medsweep_models.segmentation.orientation import (
    Pose,
    averaged,
    best_orientation,
    in_orientation,
    is_large,
    slice_by_slice,
)

PIXELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Segmented:
    """A volume's mask, and how the network saw it."""

    mask: np.ndarray
    pose: Pose
    offset: Sequence[int]
    orientation: int


class Segmenter:
    kind = "scans"

    def __init__(
        self,
        run_network: Callable[..., np.ndarray],
        settings: dict[str, Any],
        synthesis: Callable[..., np.ndarray] | None = None,
    ) -> None:
        self._network, self._synthesis = partial(in_batches, run_network), synthesis
        self._groups, self._needs_pathology = settings["groups"], settings["needs_pathology"]
        self._view, self._pixel_range_mm = View(**settings["view"]), settings["pixel_range_mm"]
        self._organs, self._is_sided = settings["organs"], settings["is_sided"]
        self._right_ventricle = settings["right_ventricle"]
        self._landmarks, self._trained_on_all = settings["landmarks"], settings["trained_on_all_orientations"]

    def predict(self, scan: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From `image`, one volume, and `spacing` in mm, the `mask` on the same grid."""
        if not isinstance(scan, Mapping) or not {"image", "spacing"} <= scan.keys():
            raise ValueError("the input must be a dict of `image`, one volume, and `spacing`, its voxel sizes in mm")
        return {"mask": self.segment(*self._checked(scan["image"], scan["spacing"])).mask}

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
        image, spacing = self._checked(image, spacing)
        found = self.segment(image, spacing)
        moved = [self.move(image, spacing, found, self._synthesis, [0, phase, *group]) for phase in phases]
        images, masks = zip(*moved, strict=True)
        return {"image": np.stack(images, axis=-1).astype(np.float32), "mask": np.stack(masks, axis=-1)}

    def segment(self, image: np.ndarray, spacing: np.ndarray) -> Segmented:
        view, order = self._view, slices_last(spacing)
        pose = Pose(order) if self._is_sided else Pose.by_content(image, order, view.finds_heart)
        posed, spacing = pose.apply(image), spacing[pose.order]
        offset, sides = (0, 0), [view.field]
        if view.finds_heart:
            posed = with_dark_air(posed)
            offset, sides = heart_offset(self._network, posed, spacing, view), [view.size, 2 * view.size]
        for side in sides:
            resampler = Resampler(posed.shape, spacing, view, side, offset)
            probabilities, orientation = self._probabilities(resampler.image_in(posed)[0])
            mask = self._mask(probabilities, resampler)
            if not resampler.cuts(mask):
                break
        return Segmented(pose.undo(mask, np.zeros_like(image, mask.dtype)), pose, offset, orientation)

    def _probabilities(self, slices: np.ndarray) -> tuple[Iterable[np.ndarray], int]:
        """Of prepared slices, and the orientation that suits them best."""
        network, orientation = self._network, 0
        if not (self._is_sided or is_large(slices, len(self._view.labels))):
            return averaged(network, slices, self._landmarks, self._trained_on_all)
        if not (self._is_sided or self._trained_on_all):
            orientation = best_orientation(network, slices, self._landmarks)
        return slice_by_slice(network, slices, orientation), orientation

    def window(self, image: np.ndarray, spacing: np.ndarray, found: Segmented) -> Resampler:
        """The square that synthesis moves, once the volume has the pose."""
        pose, view = found.pose, self._view
        return Resampler(pose.apply(image).shape, spacing[pose.order], view, view.size, found.offset)

    def move(
        self, image: np.ndarray, spacing: np.ndarray, found: Segmented, network: Callable, code: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The image and mask that a network of slices and codes makes of a volume at ED."""
        window, pose = self.window(image, spacing, found), found.pose
        posed = pose.apply(image)
        slices, intensity = window.image_in(with_dark_air(posed) if self._view.finds_heart else posed)
        codes = np.tile(code, (len(slices), 1))
        output = in_orientation(lambda turned: in_batches(network, turned, codes), slices, found.orientation)
        moved = window.image_out(intensity.undo(output[:, 0]), outside=posed)
        mask = self._mask(output[:, 1:], window)
        return pose.undo(moved, image.astype(moved.dtype)), pose.undo(mask, np.zeros_like(image, mask.dtype))

    def _mask(self, probabilities: Iterable[np.ndarray], resampler: Resampler) -> np.ndarray:
        if self._right_ventricle:
            probabilities = without_doubtful_base(np.array(list(probabilities)), self._right_ventricle)
        return without_strays(resampler.mask_out(probabilities), [self._view.labels[place] for place in self._organs])

    def _checked(self, image: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        image, spacing = np.asarray(image), np.asarray(spacing)
        for name, array in (("image", image), ("spacing", spacing)):
            if array.dtype.kind not in "iuf":
                raise ValueError(f"`{name}` must be an array of real numbers, not of {array.dtype.name}")
        if spacing.ndim != 1:
            raise ValueError(f"`spacing` must be a voxel's three sizes in mm, and has the shape {spacing.shape}")
        if not (np.isfinite(spacing) & (spacing > 0)).all():
            raise ValueError("`spacing` must be three positive sizes in mm")
        sizes, (low, high) = spacing[slices_last(spacing)] if len(spacing) == 3 else spacing, self._pixel_range_mm
        check_volume(image.shape, sizes)
        if not all(low <= pixel <= high for pixel in sizes[:2]):
            raise ValueError(
                f"its pixels are far from the size of the training scans': this model takes {low:g} to {high:g} mm. "
                "Check that the spacing is in mm"
            )
        if not np.isfinite(image).all():
            raise ValueError("it holds voxels that are not finite numbers")
        return image, spacing


def in_batches(network: Callable[..., np.ndarray], slices: np.ndarray, *others: np.ndarray) -> np.ndarray:
    count, inputs = max(1, PIXELS_AT_ONCE // slices[0].size), (slices[:, None], *others)
    batches = (
        [np.ascontiguousarray(array[start : start + count].astype(np.float32)) for array in inputs]
        for start in range(0, len(slices), count)
    )
    return np.concatenate([network(*batch) for batch in batches])
