"""A user's registered ICU network: raw rows in, its outputs at each step out. Models embed this file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from medsweep_models.icu.causal_rows import in_trailing_windows, in_windows_that_end_there
from medsweep_models.icu.wrapper import LatentTrajectories, steps_within_stays

_SUREST = 1e-7


class OwnTrajectories(LatentTrajectories):
    def _latents(self, lengths: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        if not len(inputs):
            return np.empty((0, len(self._channels)), np.float32)
        return outputs_of_steps(self._network, self._settings, inputs, steps_within_stays(lengths))

    def _features(self, inputs: np.ndarray, latents: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return head_features(self._settings["prediction"], latents, steps)


def outputs_of_steps(
    network: Callable[..., np.ndarray], settings: dict[str, Any], inputs: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """(steps, outputs), from `step_inputs` end to end. `steps` counts each from its stay's admission."""
    is_per_step = settings["is_per_step"]

    def taken(windows: np.ndarray, columns: list[int], has_steps: bool, dtype: str) -> np.ndarray:
        own = windows if has_steps else windows[:, 0 if is_per_step else -1]  # the end that is never padding
        return np.ascontiguousarray(own[..., columns], dtype)

    def run(windows: np.ndarray) -> np.ndarray:
        outputs = network(*(taken(windows, **one) for one in settings["inputs"]))
        return outputs.reshape(*windows.shape[: 1 + is_per_step], -1)

    return (in_trailing_windows if is_per_step else in_windows_that_end_there)(run, inputs, steps, settings["window"])


def head_features(prediction: dict[str, Any], outputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """At each of these steps of one stay, the log of its number and the network's own log-odds or number."""
    own = outputs[steps].astype(np.float64) @ prediction["weights"]
    if prediction["is_probability"]:
        own = own.clip(_SUREST, 1 - _SUREST)
        own = np.log(own / (1 - own))
    return np.column_stack([np.log1p(steps), own])
