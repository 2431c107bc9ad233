"""The training split's slices, resident on the device, and which of them a draw picks."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS, Patient
from medsweep_datasets.scans.stacks import view_of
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


class MaskedSlices(NamedTuple):
    rows: Tensor  # (N,): places among the training slices
    labels: Tensor  # (N, H, W)
    boxes: Tensor  # (N, 2, 2): around each one's volume's foreground


class Drawn(NamedTuple):
    images: Tensor  # (B, 1, H, W)
    labels: Tensor
    boxes: Tensor


def box_of(masks: np.ndarray) -> list[list[float]]:
    """The centre and the half sides of the foreground of (slices, H, W), as `grid_sample` counts: x first, -1 to 1."""
    if not masks.any():
        return [[0, 0], [1, 1]]
    ends = np.array([np.flatnonzero(masks.any((0, other)))[[0, -1]] + [0, 1] for other in (1, 2)]) / masks.shape[-1]
    return [(ends.sum(1) - 1).tolist(), np.diff(ends).ravel().tolist()]


class TrainingSlices:
    def __init__(self, data: Shards, device: torch.device) -> None:
        view = view_of(data)
        shape = (data.manifest.counts["train"]["all slices"], view.field, view.field)
        self._device, self._home = device, _home_for(3 * math.prod(shape), device)
        # Filled in place: joining the patients would hold the cines twice.
        images = torch.empty(shape, dtype=torch.half, device=self._home)
        masks, boxes, labelled_rows, tracks, track_weights, end = [], [], [], [], [], 0
        self._masks_of_first = [0]
        self._key_volumes: list[list[np.ndarray]] = []
        for stacks in stacks_by_patient(data, "train"):
            self._key_volumes.append([])
            for stack in stacks:
                varied = np.ptp(stack.frames, axis=(2, 3)).all(axis=0)
                frames = stack.frames[:, varied]
                rows = end + np.arange(len(frames) * varied.sum()).reshape(frames.shape[:2])
                images[end : end + rows.size] = torch.from_numpy(frames.reshape(-1, *shape[1:]))
                end += rows.size

                masks.append(stack.masks[:, varied].reshape(-1, *shape[1:]))
                boxes += [box for mask in stack.masks for box in [box_of(mask)] * int(varied.sum())]
                labelled_rows.append(rows[stack.labelled].ravel())
                self._key_volumes[-1] += list(rows[stack.labelled if len(stack.labelled) else [0]])
                own = _tracks(stack, rows) if isinstance(stack, Patient) else []
                tracks += own
                track_weights += [1 / len(own) for _ in own]  # so that patients are drawn evenly
            self._masks_of_first.append(len(boxes))

        self.patients, self._images = len(self._key_volumes), images[:end]
        self._labelled = self.masked(torch.from_numpy(np.concatenate(labelled_rows)), np.concatenate(masks), boxes)
        self._tracks = torch.tensor(tracks, device=device)
        self._track_ends = torch.tensor(np.cumsum(track_weights) / np.sum(track_weights), device=device)
        self.unlabelled_box = torch.tensor([[0.0, 0], [0, 0] if view.finds_heart else [1, 1]], device=device)

    def masked(self, rows: Tensor, labels: np.ndarray, boxes: list) -> MaskedSlices:
        device = self._device
        return MaskedSlices(rows.to(device), torch.from_numpy(labels).to(self._home), torch.tensor(boxes).to(device))

    def key_volumes(self, after: int) -> list[Tensor]:
        """The rows of ED and ES, or of a scan's labelled or first frames, for all patients after the first so many."""
        return [torch.from_numpy(rows) for own in self._key_volumes[after:] for rows in own if len(rows)]

    def images(self, rows: Tensor) -> Tensor:
        return self._images[rows.to(self._home)].to(self._device)

    def labelled(self, draws: Draws, patients: int) -> Drawn:
        """From the first so many patients."""
        return self.draw(draws, self._labelled, self._masks_of_first[patients])

    def draw(self, draws: Draws, among: MaskedSlices, first: int | None = None) -> Drawn:
        chosen = draws.below(len(among.rows) if first is None else first)
        labels = among.labels[chosen.to(self._home)].to(self._device)
        return Drawn(self.images(among.rows[chosen])[:, None], labels, among.boxes[chosen])

    def unlabelled(self, draws: Draws) -> Tensor:
        return self.images(draws.below(len(self._images)))[:, None]

    def pairs(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """Two frames of one contraction (B, 2, H, W), and their code: t, dt and the one-hot pathology."""
        chosen = torch.searchsorted(self._track_ends, draws.uniform(0, 1).double())
        first, stride, frames, group = self._tracks[chosen].unbind(1)
        one, other = draws.below(frames), draws.below(frames - 1)
        places = torch.stack([one, other + (other >= one)], dim=1).sort().values
        t, later = (places / (frames - 1)[:, None]).unbind(1)
        code = torch.column_stack([t, later - t, F.one_hot(group, len(GROUPS))])
        return self.images(first[:, None] + stride[:, None] * places), code


def _home_for(size: int, device: torch.device) -> torch.device:
    """Slices that would take over a quarter of a GPU stay in main memory, and are copied batch by batch."""
    is_large = device.type == "cuda" and 4 * size > torch.cuda.get_device_properties(device).total_memory
    return torch.device("cpu") if is_large else device
