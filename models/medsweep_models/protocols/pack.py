from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.trial import Score, State

Losses = dict[str, Tensor]  # for each term, its value at each step, on the CPU
NOT_GIVEN = torch.finfo(torch.float32).min  # at a step without that term. NaN would mean that the trial has diverged.

PLAIN_TRIAL, STACKED_PACK = "plain trial", "stacked pack"  # the paths that a step takes unless it names another


def losses_of(step: Callable[[], Mapping[str, Tensor | float]], steps: int) -> Losses:
    """Takes so many steps of a plain trial, unless it stops early."""
    history: list[dict[str, Tensor]] = []
    while len(history) < steps and (terms := step()):
        history.append({name: torch.as_tensor(term).detach() for name, term in terms.items()})
    losses = {}
    for name in dict.fromkeys(name for terms in history for name in terms):
        values = torch.stack([terms[name] for terms in history if name in terms]).cpu().reshape(-1)
        losses[name] = torch.full([len(history)], NOT_GIVEN, dtype=torch.promote_types(values.dtype, torch.float32))
        losses[name][[name in terms for terms in history]] = values.to(losses[name].dtype)
    return losses


class Pack(Protocol):
    """Trials that train together, each exactly as it would alone. States are those of the plain trial.

    It may have two more methods. `step_path(key)` names the code that last trained a member, for the journal.
    `peak_bytes()` bounds the device memory that training and scoring its present members will take. A worker then
    admits only as many trials as fit.
    """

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
    size: the most trials that a device should hold, if they fit in its memory.
    obstacle: why the pack would train this plain trial no faster than alone, if so. The preflight check says it.
    """

    build: Callable[[Any, Shards, torch.device, bool], Pack]
    group: Callable[[Any, torch.device], Hashable]
    size: Callable[[torch.device], int]
    obstacle: Callable[[Any], str | None] | None = None
