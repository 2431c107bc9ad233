"""The training split's slices, resident on the device, and which of them a draw picks."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS, Patient
from medsweep_datasets.scans.preprocessing import SIZE
from medsweep_models.segmentation.patients import stacks_by_patient
from medsweep_models.training.step_draws import Draws


class Contraction(NamedTuple):
    """Frames from ED, at phase 0, to ES, at phase 1, counted from 0."""

    first: int
    direction: int
    frames: int


def contractions(ed: int, es: int, frames: int) -> list[Contraction]:
    """A cine is cut at ES, and its second half played backwards. With only ED and ES, that is the one pair."""
    halves = [Contraction(ed, 1, es - ed + 1), Contraction(frames - 1, -1, frames - es)]
    return [half for half in halves if half.frames >= 2]


def _tracks(patient: Patient, rows: np.ndarray) -> list[tuple[int, ...]]:
    """Each slice through each contraction: its first row, the stride to the next, its frames and its group."""
    ed, es = patient.labelled.tolist()
    return [
        (row, half.direction * len(rows[0]), half.frames, patient.group.item())
        for half in contractions(ed, es, len(rows))
        for row in rows[half.first].tolist()
    ]


class TrainingSlices:
    def __init__(self, data: Shards, device: torch.device) -> None:
        # Filled in place: joining the patients would hold the cines twice.
        images = torch.empty(data.manifest.counts["train"]["all slices"], SIZE, SIZE, dtype=torch.half, device=device)
        masks, labelled_rows, tracks, track_weights, end = [], [], [], [], 0
        self._masks_of_first = [0]
        for stacks in stacks_by_patient(data, "train"):
            self._masks_of_first.append(self._masks_of_first[-1])
            for stack in stacks:
                varied = np.ptp(stack.frames, axis=(2, 3)).all(axis=0)
                frames = stack.frames[:, varied]
                rows = end + np.arange(len(frames) * varied.sum()).reshape(frames.shape[:2])
                images[end : end + rows.size] = torch.from_numpy(frames.reshape(-1, SIZE, SIZE))
                end += rows.size

                masks.append(stack.masks[:, varied].reshape(-1, SIZE, SIZE))
                labelled_rows.append(rows[stack.labelled].ravel())
                self._masks_of_first[-1] += len(masks[-1])
                own = _tracks(stack, rows) if isinstance(stack, Patient) else []
                tracks += own
                track_weights += [1 / len(own) for _ in own]  # so that patients are drawn evenly

        self._images = images[:end]
        self._masks, self._labelled_rows = (
            torch.from_numpy(np.concatenate(arrays)).to(device) for arrays in (masks, labelled_rows)
        )
        self._tracks = torch.tensor(tracks, device=device)
        self._track_ends = torch.tensor(np.cumsum(track_weights) / np.sum(track_weights), device=device)

    def labelled(self, draws: Draws, patients: int) -> tuple[Tensor, Tensor]:
        """From the first so many patients: images (B, 1, H, W) and labels (B, H, W)."""
        chosen = draws.below(self._masks_of_first[patients])
        return self._images[self._labelled_rows[chosen], None], self._masks[chosen]

    def unlabelled(self, draws: Draws) -> Tensor:
        return self._images[draws.below(len(self._images)), None]

    def pairs(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """Two frames of one contraction (B, 2, H, W), and their code: t, dt and the one-hot pathology."""
        chosen = torch.searchsorted(self._track_ends, draws.uniform(0, 1).double())
        first, stride, frames, group = self._tracks[chosen].unbind(1)
        one, other = draws.below(frames), draws.below(frames - 1)
        places = torch.stack([one, other + (other >= one)], dim=1).sort().values
        t, later = (places / (frames - 1)[:, None]).unbind(1)
        code = torch.column_stack([t, later - t, F.one_hot(group, len(GROUPS))])
        return self._images[first[:, None] + stride[:, None] * places], code
