"""A split as the user's `examples` gives it, checked and resident on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.horizon import task_of
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.outcomes import outcomes_at_horizon


@dataclass(frozen=True)
class Examples:
    patients: list[str]  # each once
    patient_of: Tensor  # each example's place in `patients`, on the CPU
    tensors: tuple[Tensor, ...]  # the inputs, then any targets
    has_several_outcomes: bool  # whether a patient of the data set may: in several stays, or at each step
    labels: Tensor | None  # on the CPU, where each example predicts a stay's outcome from its start
    task: str = ""  # of those

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensors[0].shape[1:])

    def draw(self, keys: Tensor) -> list[Tensor]:
        """The example that each key picks."""
        rows = keys.flatten() % len(self.patient_of)
        return [tensor.index_select(0, rows).unflatten(0, keys.shape) for tensor in self.tensors]


def load_examples(
    data: Shards, examples: Callable[[Shards, Split], Sequence[Any]], split: Split, device: torch.device
) -> Examples:
    ids, *arrays = examples(data, split)
    lengths = [len(part) for part in (ids, *arrays)]
    if not arrays or len(set(lengths)) > 1 or not lengths[0]:
        raise InputError(
            "`examples` must give patients' ids, inputs and any targets, with one row of each for every example. "
            f"For the {split} split of {data.manifest.name} it gave {', '.join(map(str, lengths))} rows."
        )
    ids = np.asarray(ids, str)
    if strangers := len({*ids} - {*data.manifest.splits[split]}):
        raise InputError(
            f"`examples` must give the ids of patients first, and {strangers:,} that it gave for the {split} split "
            "are not in that split."
        )
    given = (torch.as_tensor(array, device=device) for array in arrays)
    tensors = tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in given)
    labels, task = None, ""
    if outcomes := outcomes_at_horizon(data, split, ids.tolist(), tensors):
        going, labels = map(torch.from_numpy, outcomes)
        ids, tensors, labels = ids[going.numpy()], tuple(tensor[going] for tensor in tensors), labels[going]
        task = task_of(data, tensors[0].shape[1], ids.tolist(), len(ids), labels.numpy())
    patients, patient_of = np.unique(ids, return_inverse=True)
    return Examples(patients.tolist(), torch.from_numpy(patient_of), tensors, _has_several_outcomes(data), labels, task)


def _has_several_outcomes(data: Shards) -> bool:
    if data.manifest.kind != KIND:
        return False
    counts, splits, outcome = data.manifest.counts, data.manifest.splits, outcome_of(data.manifest)
    return bool(outcome and outcome.per_step) or any(counts[split]["stays"] > len(ids) for split, ids in splits.items())
