"""Examples that are resident on the device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.data.batches import Batch
from medsweep_models.own.inputs import Inputs, leaves, mapped, shape_of

_BATCHES_AT_ONCE = 4  # with no gradients to keep, they fit where one did in training


@dataclass(frozen=True)
class ArrayExamples:
    split: Split
    patients: Sequence[str]  # of each example
    tensors: tuple[Any, ...]  # the inputs, then any targets
    labels: Tensor | None = None  # on the CPU, where each example predicts a stay's outcome from its start
    task: str = ""  # of those

    @classmethod
    def of_batches(cls, split: Split, batches: Sequence[Batch]) -> "ArrayExamples":
        columns = zip(*(leaves((batch.inputs, batch.targets)) for batch in batches), strict=True)
        joined, first = map(torch.cat, columns), batches[0]
        tensors = mapped(lambda _: next(joined), (first.inputs, *first.targets))
        return cls(split, [patient for batch in batches for patient in batch.patients], tensors)

    @property
    def first(self) -> Batch:
        return self.rows(slice(1))

    @property
    def shape(self) -> Inputs:
        return shape_of(self.tensors[0])

    def epoch_steps(self, batch_size: int) -> int:
        return max(1, len(self.patients) // batch_size)

    def rows(self, rows: slice) -> Batch:
        inputs, *targets = mapped(lambda tensor: tensor[rows], self.tensors)
        return Batch(self.patients[rows], inputs, tuple(targets))

    def only(self, kept: Tensor) -> "ArrayExamples":
        patients = [patient for patient, is_kept in zip(self.patients, kept.tolist(), strict=True) if is_kept]
        return replace(self, patients=patients, tensors=mapped(lambda tensor: tensor[kept], self.tensors))

    def draw(self, keys: Tensor) -> tuple[Any, ...]:
        """The example that each key picks."""
        rows = keys.flatten() % len(self.patients)
        return mapped(lambda tensor: tensor.index_select(0, rows).unflatten(0, keys.shape), self.tensors)

    def scoring(self, batch_size: int | None) -> Iterator[Batch]:
        size = _BATCHES_AT_ONCE * (batch_size or 1)
        return (self.rows(slice(start, start + size)) for start in range(0, len(self.patients), size))
