"""Rank 0 runs the training loop. The other ranks only repeat what it does to its trial."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from medsweep.workers.packs import PackOfOne
from medsweep_datasets import Shards
from medsweep_models import Recipe, Replicas
from medsweep_models.protocols.pack import Losses
from medsweep_models.protocols.trial import State


class OutOfStep(BaseException):
    """One rank raised, and the others may be waiting for it. Not an `Exception`: no trial can fail alone now."""


class MirroredPack(PackOfOne):
    def __init__(self, recipe: Recipe, data: Shards, device: torch.device) -> None:
        super().__init__(recipe, data, device)
        self._replicas = Replicas(distributed.get_rank(), distributed.get_world_size())
        # Apart from the gradients' group, whose timeout would end a rank that merely has no work.
        self._orders = distributed.new_group(backend="gloo", timeout=timedelta(days=365))

    def add(self, key: str, config: Any, seed: int, state: State | None) -> None:
        with self._together("add", key, config, seed, state), self._replicas.building():
            super().add(key, config, seed, state)

    def remove(self, key: str) -> None:
        with self._together("remove", key):
            super().remove(key)

    def train(self, steps: int) -> dict[str, Losses]:
        with self._together("train", steps):
            ((key, losses),) = super().train(steps).items()
            if losses:
                totals = torch.stack([values.double() for values in losses.values()])
                distributed.all_reduce(totals, group=self._orders)
                losses = dict(zip(losses, totals / self._replicas.count, strict=True))
        return {key: losses}

    def follow(self) -> None:
        while order := self._broadcast(None):
            method, arguments = order
            getattr(self, method)(*arguments)

    def dismiss_followers(self) -> None:
        self._broadcast(None)

    @contextmanager
    def _together(self, method: str, *arguments: Any) -> Iterator[None]:
        try:
            if self._replicas.rank == 0:
                self._broadcast((method, arguments))
            yield
        except Exception as error:
            raise OutOfStep from error

    def _broadcast(self, order: Any) -> Any:
        box = [order]
        distributed.broadcast_object_list(box, src=0, group=self._orders)
        return box[0]
