"""Rank 0 runs the training loop. The other ranks only repeat what it does to its trial."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import torch
from ray import cloudpickle
from torch import distributed

from medsweep.workers.packs import Fold, PackOfOne, on_fold
from medsweep_datasets import Shards
from medsweep_models import Recipe, Replicas
from medsweep_models.protocols.pack import Losses
from medsweep_models.protocols.trial import State


class OutOfStep(BaseException):
    """One rank raised or died, and the others did not. No `Exception`, since it must end the whole group."""


class ReplicatedPack(PackOfOne):
    def __init__(self, recipe: Recipe, data: Shards, device: torch.device) -> None:
        super().__init__(recipe, data, device)
        self._whole = data
        self._replicas = Replicas(distributed.get_rank(), distributed.get_world_size())
        # Apart from the gradients' group, whose timeout would end a rank that merely has no work.
        self._orders = distributed.new_group(backend="gloo", timeout=timedelta(days=365))
        self._losses = distributed.new_group(backend="gloo")  # no rank is idle then, so the usual timeout holds
        self._failures = distributed.new_group(backend="gloo", timeout=timedelta(seconds=10))

    def on_fold(self, fold: Fold) -> "ReplicatedPack":
        with self._together("on_fold", fold):
            self._data = on_fold(self._whole, fold)
        return self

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
                distributed.all_reduce(totals, group=self._losses)
                losses = dict(zip(losses, totals / self._replicas.count, strict=True))
        return {key: losses}

    def from_every_rank(self, own: Any) -> list[Any]:
        gathered = [None] * self._replicas.count
        distributed.all_gather_object(gathered, own, group=self._orders)
        return gathered

    def follow(self) -> None:
        while order := self._broadcast(None):
            method, arguments = order
            with suppress(Exception):  # rank 0 has raised too, and reports it
                getattr(self, method)(*arguments)

    def stop_followers(self) -> None:
        self._broadcast(None)

    @contextmanager
    def _together(self, method: str, *arguments: Any) -> Iterator[None]:
        try:
            if self._replicas.rank == 0:
                self._broadcast((method, arguments))
            yield
        except Exception as error:
            try:
                distributed.barrier(self._failures)
            except RuntimeError:
                raise OutOfStep from error
            raise  # on every rank, so it is the trial's own fault

    def _broadcast(self, order: Any) -> Any:
        box = [cloudpickle.dumps(order)]  # plain pickle cannot send a config that the script itself defines
        distributed.broadcast_object_list(box, src=0, group=self._orders)
        return cloudpickle.loads(box[0])
