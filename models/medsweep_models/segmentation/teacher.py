"""Self-training: a frozen copy of the model labels the patients who have no masks."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from medsweep_models.segmentation.cleaning import without_strays
from medsweep_models.segmentation.orientation import Network, in_orientation
from medsweep_models.segmentation.slices import MaskedSlices, TrainingSlices, box_of

_ORIENTATIONS = (0, 5)  # as stored, and mirrored with a quarter turn
_SLICES_AT_ONCE = 21


def volumes_to_label(volumes: list[Tensor], most_slices: int, turn: int) -> list[Tensor]:
    """All of them or, where that would outlast the training that it serves, another share of them each turn."""
    stride = max(1, min(math.ceil(sum(map(len, volumes)) / most_slices), len(volumes)))
    return volumes[turn % stride :: stride]


def taught_slices(
    network: Network, slices: TrainingSlices, volumes: list[Tensor], organs: Sequence[int], turns: bool
) -> MaskedSlices | None:
    """Whole volumes are labelled, averaged over orientations and cleaned, so the masks are better than the network's
    own. A volume that lacks an organ is left out. None if no volume is left.
    """

    def labels_of(rows: Tensor) -> np.ndarray:
        images = slices.images(rows).cpu().numpy()
        found = [in_orientation(network, images, turn) for turn in (_ORIENTATIONS if turns else (0,))]
        return np.sum(found, axis=0).argmax(1).astype(np.uint8)

    rows, masks, boxes = [], [], []
    for volume in volumes:
        mask = without_strays(np.concatenate([labels_of(part) for part in volume.split(_SLICES_AT_ONCE)]), organs)
        if np.isin(organs, mask).all():
            rows.append(volume)
            masks.append(mask)
            boxes += [box_of(mask)] * len(mask)
    return slices.masked(torch.cat(rows), np.concatenate(masks), boxes) if rows else None
