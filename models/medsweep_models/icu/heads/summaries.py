"""What a head is given at a step. Registered models embed this file, so it has no torch."""

from collections.abc import Iterator

import numpy as np

OF_A_VARIABLE = ("last", "first", "mean", "minimum", "maximum", "recent mean", "log count")
OF_A_CHANNEL = ("last", "mean", "minimum", "maximum")


def summaries(inputs: np.ndarray, latents: np.ndarray, variables: int, recent: int, steps: np.ndarray) -> np.ndarray:
    """Of one stay's `step_inputs` and latents, up to and including each of these steps: (steps, features).

    The features are the log of the step's number, the static inputs, each of `OF_A_VARIABLE` for every variable, and
    each of `OF_A_CHANNEL` for every channel. A variable's count from its first measurement, and are 0 before it.
    """
    values, observed, static = np.split(inputs, [variables, 2 * variables], axis=1)
    width = 1 + static.shape[1] + len(OF_A_VARIABLE) * variables + len(OF_A_CHANNEL) * latents.shape[1]
    features, end = np.empty((len(steps), width), np.float32), 0
    parts = [np.log1p(steps)[:, None], static[steps]], _of_variables(values, observed, recent, steps)
    for blocks in (*parts, _of_channels(latents, steps)):
        for block in blocks:  # one at a time, since a long stay's are large
            features[:, end : (end := end + block.shape[1])] = block
    return features


def _of_variables(values: np.ndarray, observed: np.ndarray, recent: int, steps: np.ndarray) -> Iterator[np.ndarray]:
    first = observed.argmax(0)
    counts, totals = observed.cumsum(0), values.cumsum(0, dtype=np.float64)
    is_known = counts[steps] > 0
    known_for = np.maximum(steps[:, None] + 1 - first, 1)
    yield values[steps]
    yield values[first, np.arange(len(first))] * is_known
    yield totals[steps] / known_for
    for extreme, beyond in ((np.minimum, np.inf), (np.maximum, -np.inf)):
        yield np.where(is_known, extreme.accumulate(np.where(counts > 0, values, beyond))[steps], 0)
    earlier = totals[np.maximum(steps - recent, 0)] * (steps >= recent)[:, None]
    yield (totals[steps] - earlier) / np.minimum(known_for, recent)
    yield np.log1p(counts[steps])


def _of_channels(latents: np.ndarray, steps: np.ndarray) -> Iterator[np.ndarray]:
    yield latents[steps]
    yield latents.cumsum(0, dtype=np.float64)[steps] / (steps[:, None] + 1)
    yield np.minimum.accumulate(latents)[steps]
    yield np.maximum.accumulate(latents)[steps]
