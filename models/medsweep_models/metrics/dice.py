import math

import numpy as np


def volume_dice(predicted: np.ndarray, truth: np.ndarray) -> float:
    """2·|A ∩ B| / (|A| + |B|) of two boolean masks. NaN if both are empty: nothing earns a free 1."""
    total = np.count_nonzero(predicted) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(predicted & truth) / total if total else math.nan


def slice_dice(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The SDTNet paper's score of labels (..., H, W): foreground classes pooled, and 1 where both are empty."""
    axes = (-2, -1)
    total = (predicted > 0).sum(axes) + (truth > 0).sum(axes)
    return np.where(total > 0, 2 * ((predicted == truth) & (truth > 0)).sum(axes) / np.maximum(total, 1), 1)
