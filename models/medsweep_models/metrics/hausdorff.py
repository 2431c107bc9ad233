import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


def hd95(predicted: np.ndarray, truth: np.ndarray, spacing: np.ndarray) -> float:
    """The 95th percentile of nearest-surface distances in mm, both directions pooled.

    If only one mask is empty it is the scan's diagonal, which no distance can exceed. If both are, it is NaN.
    """
    if not (predicted.any() or truth.any()):
        return math.nan
    if not (predicted.any() and truth.any()):
        return float(np.linalg.norm(np.multiply(truth.shape, spacing)))
    ours, theirs = _surface(predicted) * spacing, _surface(truth) * spacing
    return float(np.percentile(np.concatenate([_nearest(ours, theirs), _nearest(theirs, ours)]), 95))


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return KDTree(others, leafsize=64, balanced_tree=False).query(points)[0]


def _surface(mask: np.ndarray) -> np.ndarray:
    """The places of voxels that have a face neighbour outside the mask."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    return np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) + np.array([side.start for side in box])
