"""The labelled scans of prepared shards, as a `module_recipe`'s `examples`. A mask holds each class's place."""

from collections.abc import Iterator

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.segmentation.patients import require_scans, stacks_by_patient


def labelled_volumes(data: Shards, split: Split) -> tuple[list[str], list[np.ndarray], list[np.ndarray]]:
    """Patients' ids, images of (1, slices, side, side) and masks of (slices, side, side)."""
    patients, images, masks = zip(*_volumes(data, split), strict=True)
    return [*patients], [image[None] for image in images], [*masks]


def labelled_slices(data: Shards, split: Split) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Patients' ids, images of (N, 1, side, side) and masks of (N, side, side)."""
    patients, images, masks = zip(*_volumes(data, split), strict=True)
    ids = [patient for patient, image in zip(patients, images, strict=True) for _ in image]
    return ids, np.concatenate(images)[:, None], np.concatenate(masks)


def _volumes(data: Shards, split: Split) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    require_scans(data)
    for patient, stacks in zip(data.manifest.splits[split], stacks_by_patient(data, split), strict=True):
        for stack in stacks:
            for image, mask in zip(stack.frames[stack.labelled], stack.masks, strict=True):
                yield patient, image, mask.astype(np.int64)
