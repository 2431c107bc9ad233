"""A user's registered segmenter. Models embed this file, so it has no torch."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from medsweep_models.segmentation.wrapper import Segmenter


class OwnSegmenter(Segmenter):
    """Runs a network of slices or of volumes on a scan as the shards would hold it, with no turning or cleaning."""

    def __init__(self, run_network: Callable[[np.ndarray], np.ndarray], settings: dict[str, Any]) -> None:
        def probabilities(images: np.ndarray) -> np.ndarray:
            outputs, are_logits = run_network(images), not settings["gives_probabilities"]
            if outputs.shape[1] > 1:
                return softmax(outputs, axis=1) if are_logits else outputs
            inside = expit(outputs) if are_logits else outputs
            return np.concatenate([1 - inside, inside], axis=1)

        super().__init__(probabilities, settings)
        self._on_volumes = probabilities if settings["takes_volumes"] else None

    def _probabilities(self, slices: np.ndarray) -> tuple[Iterable[np.ndarray], int]:
        if self._on_volumes:
            return np.moveaxis(self._on_volumes(slices[None, None].astype(np.float32))[0], 1, 0), 0
        return self._network(slices), 0
