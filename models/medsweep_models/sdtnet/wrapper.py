"""A registered segmenter: a raw volume in, its mask out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from medsweep_datasets.cardiac.preprocessing import Resampler

SLICES_AT_ONCE = 16


class CardiacSegmenter:
    def __init__(
        self,
        run_network: Callable[..., np.ndarray],
        settings: dict[str, Any],
        synthesis: Callable[..., np.ndarray] | None = None,
    ) -> None:
        self._segment, self._synthesis = run_network, synthesis
        self._groups, self._needs_pathology = settings["groups"], settings["needs_pathology"]
        self.can_synthesise = synthesis is not None

    def predict(self, scan: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        resampler = Resampler(scan["image"].shape, scan["spacing"])
        slices, _ = resampler.image_in(scan["image"])
        return {"mask": resampler.mask_out(_in_batches(self._segment, slices[:, None]))}

    def synthesise(
        self, image: np.ndarray, spacing: np.ndarray, phases: Sequence[float], pathology: str | None = None
    ) -> dict[str, np.ndarray]:
        """From a volume at ED, `image` and `mask` (X, Y, slices, phases). Phase 0 is ED and 1 is ES."""
        if self._synthesis is None:
            raise ValueError("only SDTNet can synthesise, and this model has no temporal transformer")
        group = [name == (pathology or "").upper() for name in self._groups]
        if (self._needs_pathology or pathology) and not any(group):
            raise ValueError(f"synthesis needs a pathology that is one of {', '.join(self._groups)}")
        resampler = Resampler(image.shape, spacing)
        slices, intensity = resampler.image_in(image)
        images, masks = [], []
        for phase in phases:
            outputs = _in_batches(self._synthesis, slices[:, None], np.tile([0, phase, *group], (len(slices), 1)))
            images.append(resampler.image_out(intensity.undo(outputs[:, 0]), outside=image))
            masks.append(resampler.mask_out(outputs[:, 1:]))
        return {"image": np.stack(images, axis=-1).astype(np.float32), "mask": np.stack(masks, axis=-1)}


def _in_batches(network: Callable[..., np.ndarray], *inputs: np.ndarray) -> np.ndarray:
    starts = range(0, len(inputs[0]), SLICES_AT_ONCE)
    batches = ([array[start : start + SLICES_AT_ONCE].astype(np.float32) for array in inputs] for start in starts)
    return np.concatenate([network(*batch) for batch in batches])
