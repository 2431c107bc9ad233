"""Ways to run a network over stays, so that a step's output uses no later step and no other stay.

All take the stays end to end: `inputs` is (steps, variables), and `steps` counts each from its stay's admission.
Registered models embed this file, so it has no torch.
"""

from collections.abc import Callable

import numpy as np

BLOCK_STEPS = 128
NETWORK_STEPS_AT_ONCE = 2**14

RunNetwork = Callable[[np.ndarray], np.ndarray]  # (N, T, variables) -> (N, T, outputs)


def in_blocks(network: RunNetwork, inputs: np.ndarray, steps: np.ndarray, look_back: int) -> np.ndarray:
    """For a network whose step t uses only steps t - look_back to t. It takes look_back + BLOCK_STEPS at a time.

    The stays are laid in one sequence, with look_back zeros before each.
    """
    places = np.arange(len(steps)) + look_back * (np.cumsum(steps == 0) - 1)
    starts = np.arange(0, places[-1] + 1, BLOCK_STEPS)
    sequence = np.zeros((look_back + len(starts) * BLOCK_STEPS, inputs.shape[1]), np.float32)
    sequence[look_back + places] = inputs
    block = np.arange(look_back + BLOCK_STEPS)
    outputs = [network(sequence[batch[:, None] + block])[:, look_back:] for batch in _batches_of(starts, len(block))]
    return np.concatenate(outputs).reshape(len(starts) * BLOCK_STEPS, -1)[places]


def in_trailing_windows(network: RunNetwork, inputs: np.ndarray, steps: np.ndarray, window: int) -> np.ndarray:
    """For any network on `window` steps. Each step has a window of its own, which ends with it.

    Early in a stay, the window starts at admission, and has zeros after the step.
    """
    offsets, outputs = np.arange(window), []
    for rows in _batches_of(np.arange(len(steps)), window):
        place = np.minimum(steps[rows], window - 1)[:, None]
        windows = inputs[rows[:, None] - place + np.minimum(offsets, place)]
        windows[offsets > place] = 0
        outputs.append(network(windows)[np.arange(len(rows)), place[:, 0]])
    return np.concatenate(outputs)


def in_windows_that_end_there(network: RunNetwork, inputs: np.ndarray, steps: np.ndarray, window: int) -> np.ndarray:
    """For a network with one output for a window, (N, outputs). Early in a stay, the window has zeros before it."""
    ages, outputs = np.arange(window)[::-1], []
    for rows in _batches_of(np.arange(len(steps)), window):
        windows = inputs[rows[:, None] - np.minimum(ages, steps[rows, None])]
        windows[ages > steps[rows, None]] = 0
        outputs.append(network(windows))
    return np.concatenate(outputs)


def _batches_of(items: np.ndarray, steps_each: int) -> list[np.ndarray]:
    at_once = max(1, NETWORK_STEPS_AT_ONCE // steps_each)
    return np.split(items, range(at_once, len(items), at_once))
