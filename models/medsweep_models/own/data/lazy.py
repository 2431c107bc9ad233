"""A Dataset or a DataLoader, read batch by batch. A batch follows from the trial's seed and step, whoever reads it."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, default_collate

from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.data.batches import Batch, as_batch, collated
from medsweep_models.own.inputs import Inputs, shape_of
from medsweep_models.own.seeding import HeldGenerators
from medsweep_models.training.replicas import Replicas

_ORDER, _TRAINING, _SCORING = range(3)  # which keep their seeds apart


class Request(NamedTuple):
    seeds: tuple[int, ...]
    rows: Sequence[Any]


class LazyExamples:
    """`patients` has each item's id, unless the items do. `known` are the split's patients, once they are known."""

    def __init__(
        self, given: Any, patients: list[str] | None, split: Split, source: str, known: frozenset[str] | None
    ) -> None:
        self.loader = given if isinstance(given, DataLoader) else None
        self.patients, self.split, self._source, self._known = patients, split, source, known
        self._given, self._dataset = given, given.dataset if self.loader is not None else given
        is_custom = self.loader is not None and self.loader.collate_fn is not default_collate
        self._collate = given.collate_fn if is_custom else None
        self._held: tuple[int, HeldGenerators] | None = None
        # As with a SubsetRandomSampler, one Dataset may hold every split.
        sampler = given.sampler if self.loader is not None else None
        is_listed = isinstance(sampler, Sequence) or hasattr(sampler, "__array__")
        chosen = sampler if is_listed else getattr(sampler, "indices", None)
        self.rows: Sequence[int] = range(len(self._dataset)) if chosen is None else sorted({*map(int, chosen)})

    @cached_property
    def first(self) -> Batch:
        return next(self.one_by_one(self.rows[:1], in_workers=False))[0]

    @property
    def shape(self) -> Inputs:
        return shape_of(self.first.inputs)

    def epoch_steps(self, batch_size: int | None) -> int:
        return len(self._batch_sampler(batch_size))

    def training(self, batch_size: int | None, seed: int, step: int, replicas: Replicas) -> Iterator[list[Batch]]:
        """For each step from this one on, the replica's share of its batch."""

        def shares() -> Iterator[Request]:
            for number, rows in islice(enumerate(self._epochs(batch_size, seed)), step, None):
                size = -(-len(rows) // replicas.count)  # a short batch repeats its first rows, as in DistributedSampler
                own = (rows * replicas.count)[replicas.rank * size :][:size]
                yield Request((_TRAINING, seed, number, replicas.rank), own)

        return self._read_all(shares())

    def scoring(self, batch_size: int | None) -> Iterator[Batch]:
        """Every example once. Any augmentation is the same for every trial."""
        size = (self.loader.batch_size if self.loader is not None else batch_size) or 1
        if self._collate and self.patients is not None:  # which may sort its batch, and the ids would not follow
            size = 1
        starts = range(0, len(self.rows), size)
        requests = (Request((_SCORING, start), self.rows[start : start + size]) for start in starts)
        return (batch for batches in self._read_all(requests) for batch in batches)

    def one_by_one(self, rows: Iterable[int], in_workers: bool = True) -> Iterator[list[Batch]]:
        requests = (Request((_SCORING, row), [row]) for row in rows)
        return self._read_all(requests) if in_workers else map(self.read, requests)

    def read(self, request: Request) -> list[Batch]:
        patients = None if self.patients is None else [self.patients[row] for row in request.rows]
        with self._generators().seeded(*request.seeds):
            items = [self._dataset[row] for row in request.rows]
            if self._collate:
                batches = [as_batch(self._collate(items), patients, self._source)]
            else:
                batches = collated(items, patients, self._source)
        if self._known is not None and not all(self._known.issuperset(batch.patients) for batch in batches):
            raise strangers_error(self._source, self.split)
        return batches

    def _generators(self) -> HeldGenerators:
        """Found anew in a worker process, where `worker_init_fn` may have replaced them."""
        if not self._held or self._held[0] != os.getpid():
            self._held = os.getpid(), HeldGenerators(self._given)
        return self._held[1]

    def _batch_sampler(self, batch_size: int | None) -> Any:
        if self.loader is not None:
            return self.loader.batch_sampler
        assert batch_size
        return BatchSampler(RandomSampler(self.rows), batch_size, drop_last=len(self.rows) >= batch_size)

    def _epochs(self, batch_size: int | None, seed: int) -> Iterator[list[Any]]:
        sampler = self._batch_sampler(batch_size)
        for epoch in count():
            for one in (sampler, getattr(sampler, "sampler", None)):
                getattr(one, "set_epoch", int)(epoch)
            with self._generators().seeded(_ORDER, seed, epoch):
                batches = [list(rows) for rows in sampler]
            if not batches:
                raise InputError(f"{self._source} gave a DataLoader with no whole batch. Turn off its drop_last.")
            yield from batches

    def _read_all(self, requests: Iterator[Request]) -> Iterator[list[Batch]]:
        # Only a forked process has the classes of a script that Ray has sent here.
        if self.loader is None or not self.loader.num_workers or sys.platform != "linux":
            return map(self.read, requests)
        in_workers = DataLoader(
            _Reader(self, self._dataset),
            batch_size=None,
            sampler=requests,
            num_workers=self.loader.num_workers,
            collate_fn=lambda read: read,
            pin_memory=self.loader.pin_memory and torch.cuda.is_available(),
            timeout=self.loader.timeout,
            worker_init_fn=self.loader.worker_init_fn,
            multiprocessing_context="fork",
            generator=torch.Generator(),
            prefetch_factor=self.loader.prefetch_factor,
        )
        return (self.read(read) if isinstance(read, Request) else read for read in in_workers)


class _Reader(torch.utils.data.Dataset):
    """Hands back a request that fails, to be read again in the trial's own process. That gives the true traceback."""

    def __init__(self, examples: LazyExamples, dataset: Any) -> None:
        self._examples, self._dataset = examples, dataset

    def __getitem__(self, request: Request) -> list[Batch] | Request:
        try:
            return self._examples.read(request)
        except Exception:
            return request

    def __getattr__(self, name: str) -> Any:
        """For a `worker_init_fn`, which finds this as its worker's dataset."""
        return getattr(self._dataset, name)


def strangers_error(source: str, split: Split) -> InputError:
    return InputError(
        f"{source} must give the ids of patients first, and some that it gave for the {split} split are not in that "
        "split. Nor may a split depend on the configuration, or change during a sweep."
    )
