from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.trial import Score, State

Losses = dict[str, Tensor]  # for each term, its value at each step, on the CPU


class Pack(Protocol):
    """Trials that train together, each exactly as it would alone. States are those of the plain trial."""

    @property
    def dtype(self) -> torch.dtype:
        """The precision of its matrix products."""

    def add(self, key: str, config: Any, seed: int, state: State | None) -> None: ...

    def remove(self, key: str) -> None: ...

    def train(self, steps: int) -> dict[str, Losses]: ...

    def score(self, keys: Sequence[str], split: Split) -> list[Score]: ...

    def state(self, key: str) -> State: ...


@dataclass(frozen=True)
class Packing:
    """A recipe's fast path.

    build: an empty pack for configurations like this one; the flag allows compilation.
    group: configurations with equal groups share a pack on a device.
    size: how many trials a device should hold.
    obstacle: why the pack would train this plain trial no faster than alone, if so. The preflight check says it.
    """

    build: Callable[[Any, Shards, torch.device, bool], Pack]
    group: Callable[[Any, torch.device], Hashable]
    size: Callable[[torch.device], int]
    obstacle: Callable[[Any], str | None] | None = None
