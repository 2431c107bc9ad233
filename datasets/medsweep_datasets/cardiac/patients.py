"""Reading prepared cardiac shards. Each holds one patient, and is the same in every fold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from medsweep_datasets.shards.manifest import Split
from medsweep_datasets.shards.reader import Shards

KIND = "cardiac-mri"
GROUPS = ("NOR", "MINF", "DCM", "HCM", "RV")


@dataclass(frozen=True)
class Patient:
    frames: np.ndarray  # (frames, slices, SIZE, SIZE), float16: the cine, or else ED and ES
    ed_es: np.ndarray  # (2,): their places in `frames`, ED's first
    masks: np.ndarray  # (2, slices, SIZE, SIZE)
    group: np.ndarray  # (1,): a place in GROUPS
    original_images: np.ndarray  # (2, X, Y, slices), as in the files
    original_masks: np.ndarray  # (2, X, Y, slices)
    spacing: np.ndarray  # (3,) in mm


def read_patients(data: Shards, split: Split) -> Iterator[Patient]:
    return (Patient(**arrays) for arrays in data.read(split))


def labelled_count(patients: int, fraction: float) -> int:
    """The labelled patients are the training split's first so many, so the subsets are nested."""
    return max(1, math.floor(fraction * patients + 0.5))
