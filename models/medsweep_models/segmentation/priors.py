"""What the labelled patients' masks say of every other mask."""

import re
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from scipy import ndimage

from medsweep_datasets import Shards
from medsweep_datasets.scans.stacks import classes_of
from medsweep_models.segmentation.classes import right_ventricle_among
from medsweep_models.segmentation.cleaning import largest_piece
from medsweep_models.segmentation.patients import has_heartbeats, stacks_by_patient

_FEWEST_MASKS = 4
_MOST_PATIENTS = 40
_WHOLE = 0.98  # of a class's voxels
_SIDE = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])")


@dataclass(frozen=True)
class Priors:
    """Classes go by their places in the view's labels.

    landmarks: the classes that every mask has.
    organs: those that every mask has in one piece.
    is_sided: two classes are mirror images, as two kidneys are, so a scan must be neither mirrored nor turned.
    may_turn: whether to train on all eight orientations. A heart has no fixed one, and a lesion has none at all.
        Another organ learns far better in the one that its scans were turned to.
    """

    landmarks: tuple[int, ...]
    organs: tuple[int, ...]
    is_sided: bool
    may_turn: bool


def priors_of(data: Shards, labelled_patients: int) -> Priors:
    names = list(classes_of(data).values())
    places = range(1, len(names))
    if has_heartbeats(data):
        return Priors(tuple(places), tuple(places), is_sided=False, may_turn=True)
    landmarks, is_whole, twins = set(places), [], []
    for stacks in islice(stacks_by_patient(data, "train"), min(labelled_patients, _MOST_PATIENTS)):
        for mask in (mask for stack in stacks for mask in stack.masks):
            boxes = dict(zip(places, ndimage.find_objects(mask, len(places)), strict=True))
            present = {place: box for place, box in boxes.items() if box}
            landmarks &= present.keys()
            is_whole.append({place for place, box in present.items() if _is_one_piece(mask[box] == place)})
            twins += [(a, b) for a, b in combinations(present, 2) if _are_twins(mask.shape, present[a], present[b])]
    organs = sorted(set.intersection(*is_whole)) if len(is_whole) >= _FEWEST_MASKS else []
    has_twins = any(2 * twins.count(pair) > len(is_whole) for pair in set(twins))
    is_heart = right_ventricle_among(names) is not None
    is_sided = not is_heart and (has_twins or _has_sided_names(names))
    return Priors(tuple(sorted(landmarks)), tuple(organs), is_sided, is_heart or not (is_sided or landmarks))


def _is_one_piece(found: np.ndarray) -> bool:
    return bool(largest_piece(found).sum() >= _WHOLE * found.sum())


def _are_twins(shape: tuple[int, ...], one: tuple[slice, ...], other: tuple[slice, ...]) -> bool:
    """Whether two boxes lie apart, and one mostly covers the other once the volume is mirrored."""
    a, b = (np.array([[side.start, side.stop] for side in box]) for box in (one, other))
    for axis, length in enumerate(shape):
        mirrored = b.copy()
        mirrored[axis] = length - b[axis, ::-1]
        shared = (np.minimum(a[:, 1], mirrored[:, 1]) - np.maximum(a[:, 0], mirrored[:, 0])).clip(0).prod()
        are_apart = a[axis, 1] < b[axis, 0] or b[axis, 1] < a[axis, 0]
        if are_apart and 2 * shared > 0.4 * (np.diff(a).prod() + np.diff(b).prod()):
            return True
    return False


def _has_sided_names(names: list[str]) -> bool:
    """Such as kidney_left and kidney_right."""
    rest = [_SIDE.sub("", name) for name in names if _SIDE.search(name)]
    return len(set(rest)) < len(rest)
