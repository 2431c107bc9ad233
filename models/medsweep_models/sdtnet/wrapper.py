"""A registered segmenter: a raw volume in, its mask out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from medsweep_datasets.scans.preprocessing import Resampler, View

SLICES_AT_ONCE = 16


class Segmenter:
    def __init__(
        self,
        run_network: Callable[..., np.ndarray],
        settings: dict[str, Any],
        synthesis: Callable[..., np.ndarray] | None = None,
    ) -> None:
        self._segment, self._synthesis = run_network, synthesis
        self._groups, self._needs_pathology = settings["groups"], settings["needs_pathology"]
        self._view = View(**settings["view"])
        self.classes = dict(zip(self._view.labels, settings["classes"], strict=True))
        self.channel, self.channels = settings["channel"], settings["channels"]  # of the scans that it trained on
        self.can_synthesise = synthesis is not None

    def predict(self, scan: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        resampler = Resampler(scan["image"].shape, scan["spacing"], self._view)
        slices, _ = resampler.image_in(scan["image"])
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
        resampler = Resampler(image.shape, spacing, self._view)
        slices, intensity = resampler.image_in(image)
        images, masks = [], []
        for phase in phases:
            codes = np.tile([0, phase, *group], (len(slices), 1))
            outputs = np.concatenate(list(_in_batches(self._synthesis, slices[:, None], codes)))
            images.append(resampler.image_out(intensity.undo(outputs[:, 0]), outside=image))
            masks.append(resampler.mask_out(outputs[:, 1:]))
        return {"image": np.stack(images, axis=-1).astype(np.float32), "mask": np.stack(masks, axis=-1)}


def _in_batches(network: Callable[..., np.ndarray], *inputs: np.ndarray) -> Iterator[np.ndarray]:
    starts = range(0, len(inputs[0]), SLICES_AT_ONCE)
    batches = ([array[start : start + SLICES_AT_ONCE].astype(np.float32) for array in inputs] for start in starts)
    return (network(*batch) for batch in batches)
