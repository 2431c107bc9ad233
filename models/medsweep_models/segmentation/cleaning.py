"""Removing what cannot be anatomy from a mask. Registered models embed this file."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_DOUBTFUL, _SURE = 0.78, 0.95  # mean probabilities, chosen on ACDC's validation patients
_SPECK = 0.25  # of the widest slice's area
_FEWEST_SLICES = 5


def largest_piece(mask: np.ndarray) -> np.ndarray:
    """Of a boolean volume. Voxels that share a corner are joined."""
    pieces, count = ndimage.label(mask, np.ones((3, 3, 3)))
    return mask if count < 2 else pieces == np.bincount(pieces[mask]).argmax()


def without_strays(mask: np.ndarray, organs: Sequence[int]) -> np.ndarray:
    """Each of these labels keeps only its largest piece."""
    mask = mask.copy()
    for label in organs:
        found = mask == label
        mask[found & ~largest_piece(found)] = 0
    return mask


def without_doubtful_base(probabilities: np.ndarray, ventricle: int) -> np.ndarray:
    """Of (slices, classes, H, W). The right ventricle keeps its most basal slice as far as the network is sure of it.

    Above the valve, the atrium and the pulmonary artery look like the ventricle, and one such slice at ES costs the
    ejection fraction up to 20 points. The slice fades by degrees, so that a cine's volumes do not jump. The base is the
    wider end. If it is only a speck, the next slice is judged too.
    """
    found = largest_piece(probabilities.argmax(1) == ventricle)
    areas = found.sum((1, 2))
    held = np.flatnonzero(areas)
    if len(held) < _FEWEST_SLICES:
        return probabilities
    half, probabilities = len(held) // 2, probabilities.copy()
    for base in held[:2] if areas[held[:half]].sum() > areas[held[-half:]].sum() else held[:-3:-1]:
        background, own = probabilities[base, 0], probabilities[base, ventricle]
        sureness = own[found[base]]
        if not (doubt := np.clip((_SURE - sureness.mean()) / (_SURE - _DOUBTFUL), 0, 1)):
            break
        dropped = own * (own <= np.quantile(sureness, doubt))
        background += dropped
        own -= dropped
        if areas[base] > _SPECK * areas.max():
            break
    return probabilities
