"""Self-training: a frozen copy of the model labels the patients who have no masks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from medsweep_models.segmentation.cleaning import without_strays
from medsweep_models.segmentation.orientation import in_orientation
from medsweep_models.segmentation.slices import MaskedSlices, TrainingSlices, box_of

_ORIENTATIONS = (0, 5)  # as stored, and mirrored with a quarter turn


def taught_slices(
    network: Callable[[np.ndarray], np.ndarray],
    slices: TrainingSlices,
    labelled_patients: int,
    organs: Sequence[int],
    turns: bool,
) -> MaskedSlices | None:
    """Whole volumes are labelled, averaged over orientations and cleaned, so the masks are better than the network's
    own. A volume that lacks an organ is left out. None if no volume is left.
    """
    rows: list[Tensor] = []
    masks, boxes = [], []
    for volume in slices.key_volumes(after=labelled_patients):
        images = slices.images(volume).cpu().numpy()
        found = np.sum([in_orientation(network, images, turn) for turn in (_ORIENTATIONS if turns else (0,))], axis=0)
        mask = without_strays(found.argmax(1).astype(np.uint8), organs)
        if np.isin(organs, mask).all():
            rows.append(volume)
            masks.append(mask)
            boxes += [box_of(mask)] * len(mask)
    return slices.masked(torch.cat(rows), np.concatenate(masks), boxes) if rows else None
