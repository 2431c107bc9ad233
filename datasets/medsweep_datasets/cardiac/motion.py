"""Where the heart is, from its motion. That needs no mask, so it serves every label fraction."""

import numpy as np
from scipy import ndimage

_BLUR_MM = 25.0  # about a ventricle's radius
_OFF_CENTRE_MM = 100.0  # a scan is planned around the heart, so motion far from its centre counts for less


def centre_of_motion_mm(ed: np.ndarray, es: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Where the two volumes (X, Y, slices) differ most, from the slice's centre along each of its axes."""
    change = np.abs(ed - es).mean(2, dtype=np.float64)
    blurred = ndimage.gaussian_filter(change, _BLUR_MM / spacing[:2], mode="constant")
    if not blurred.max() > 0:
        return np.zeros(2)
    places = (np.indices(change.shape).reshape(2, -1).T - (np.array(change.shape) - 1) / 2) * spacing[:2]
    return places[np.argmax(blurred.ravel() * np.exp(-np.square(places / _OFF_CENTRE_MM).sum(1) / 2))]
