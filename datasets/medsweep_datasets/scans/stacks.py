"""Reading prepared scans. A shard holds one, and a patient's lie side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from medsweep_datasets.scans.preprocessing import View
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Split

KIND = "scans"


@dataclass(frozen=True)
class Stack:
    frames: np.ndarray  # (frames, slices, field, field), float16
    labelled: np.ndarray  # (L,): the frames that have a mask
    masks: np.ndarray  # (L, slices, field, field), of places in the view's labels
    original_images: np.ndarray  # (L, X, Y, slices), as in the files. None are kept where nothing is scored.
    original_masks: np.ndarray  # likewise
    spacing: np.ndarray  # (3,) in mm


def read_stacks(data: Shards, split: Split) -> Iterator[list[Stack]]:
    """Each patient's."""
    for _, shards in groupby(data.read(split), key=lambda arrays: arrays.pop("patient").item()):
        yield [Stack(**arrays) for arrays in shards]


def view_of(data: Shards) -> View:
    return View(**data.manifest.settings["view"])


def classes_of(data: Shards) -> dict[int, str]:
    return labelled_classes(data.manifest.settings)


def labelled_classes(settings: Mapping[str, Any]) -> dict[int, str]:
    """The name of each label in the masks, background first, from a manifest's or a registered model's settings."""
    return dict(zip(settings["view"]["labels"], settings["classes"], strict=True))


def millilitres(mask: np.ndarray, spacing: np.ndarray, classes: dict[int, str]) -> dict[str, float]:
    voxels = np.bincount(mask.ravel(), minlength=max(classes) + 1)
    return {name: (voxels[label] * np.prod(spacing, dtype=np.float64) / 1000).item() for label, name in classes.items()}
