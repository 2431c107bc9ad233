"""A split as the user's `examples` gives it, checked and resident on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import Split


@dataclass(frozen=True)
class Examples:
    patients: list[str]  # each once
    patient_of: Tensor  # each example's place in `patients`, on the CPU
    tensors: tuple[Tensor, ...]  # the inputs, then any targets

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
    patients, patient_of = np.unique(np.asarray(ids, str), return_inverse=True)
    if strangers := len({*patients} - {*data.manifest.splits[split]}):
        raise InputError(
            f"`examples` must give the ids of patients first, and {strangers:,} that it gave for the {split} split "
            "are not in that split."
        )
    tensors = (torch.as_tensor(array, device=device) for array in arrays)
    in_float32 = tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in tensors)
    return Examples(patients.tolist(), torch.from_numpy(patient_of), in_float32)
