"""Reading prepared cardiac shards. Each holds one patient, and is the same in every fold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from medsweep_datasets.scans.preprocessing import PAPER_SIZE, View
from medsweep_datasets.scans.stacks import Stack
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Split

KIND = "cardiac-mri"
GROUPS = ("NOR", "MINF", "DCM", "HCM", "RV")
CLASSES = {0: "background", 1: "rv", 2: "myo", 3: "lv"}
# Fixed, and not measured on a fold's training patients, so that all folds share their shards.
VIEWS = {
    "heart": View(1.5, 0.5, tuple(CLASSES), size=128, field=192, scaling="range", finds_heart=True),
    "paper": View(224 * 1.37 / PAPER_SIZE, 5, tuple(CLASSES)),
}


@dataclass(frozen=True)
class Patient(Stack):
    """Its frames are the cine, or else ED and ES. Those two are the labelled ones, ED first."""

    group: np.ndarray  # (1,): a place in GROUPS


def read_patients(data: Shards, split: Split) -> Iterator[Patient]:
    return (Patient(**arrays) for arrays in data.read(split))


def labelled_count(patients: int, fraction: float) -> int:
    """The labelled patients are the training split's first so many, so the subsets are nested."""
    return max(1, math.floor(fraction * patients + 0.5))
