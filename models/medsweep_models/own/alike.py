"""The members of a pack that step together: which row each has, and whether a CUDA graph replays their step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from medsweep_models.own.stack import Stack
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.own.vmap_signature import Attribute
from medsweep_models.protocols.pack import STACKED_PACK
from medsweep_models.protocols.trial import State
from medsweep_models.training import compiling
from medsweep_models.training.graph_size import GraphSize
from medsweep_models.training.precision import PACK_TOLERANCE

_GRAPH = "stacked CUDA graph"


@dataclass(eq=False)
class Structure:
    """What a pack has found out about modules with one vmap signature."""

    obstacle: str | None  # to vectorising them
    peak_bytes: int  # for each trial
    has_sound_graph: bool | None = None  # None until it is checked


class Alike:
    """A stack holds their state from their first step on. The plain trials only count their steps."""

    def __init__(self, first: ModuleTrial, own: list[Attribute], structure: Structure, graphed: bool) -> None:
        self.stack, self.path = Stack(first, own), STACKED_PACK
        self.slots: dict[str, int] = {}
        self._structure, self._graphed, self._graph_size = structure, graphed, GraphSize()
        self._step: Callable[[], Tensor] | None = None

    def best_size(self, members: int) -> int:
        may_graph = self._graphed and self._structure.has_sound_graph is not False
        return self._graph_size.best(self.stack.slots, members) if may_graph else members

    def remove(self, key: str) -> None:
        if key in self.slots:
            self.stack.vacate(self.slots.pop(key))

    def train(self, members: dict[str, tuple[ModuleTrial, list[Attribute]]], steps: int) -> Tensor:
        """Seats any newcomers first. Returns (slots, terms, steps) on the device, without waiting for it."""
        if (size := self.best_size(len(members))) != self.stack.slots:
            self._step = None
            self.stack.resize(size, kept=list(self.slots.values()))
            self.slots = {key: slot for slot, key in enumerate(self.slots)}
        free = iter(sorted(set(range(size)) - set(self.slots.values())))
        for key, (trial, own) in members.items():
            if key not in self.slots:
                self.slots[key] = next(free)
                self.stack.put(self.slots[key], trial, own)
        if not self._step:
            self._step, self.path = self._fastest_sound_step()
        terms = torch.stack([self._step() for _ in range(steps)], dim=-1)
        self._graph_size.count(size, len(members), steps)
        for trial, _ in members.values():
            trial.steps += steps
        return terms.transpose(0, 1)

    def state(self, key: str, trial: ModuleTrial, device: torch.device) -> State:
        return self.stack.state(self.slots[key], trial.steps, device)

    def _fastest_sound_step(self) -> tuple[Callable[[], Tensor], str]:
        stack, structure = self.stack, self._structure

        @cache
        def graph() -> Callable[[], Tensor]:
            with compiling.undone(stack.changed_by_training):
                compiling.require_no_wait(stack.step)
                return compiling.captured(stack.step)

        def terms(step: Callable[[], Tensor]) -> Tensor:
            with compiling.undone(stack.changed_by_training):
                return torch.stack([step() for _ in range(compiling.CHECKED_STEPS)])

        if self._graphed and compiling.is_compiling_wanted():
            if structure.has_sound_graph is None:
                sides = (lambda: terms(graph())), (lambda: terms(stack.step))
                structure.has_sound_graph = compiling.matches_plain(*sides, PACK_TOLERANCE[torch.float32])
            if structure.has_sound_graph:
                with compiling.or_fall_back():
                    return graph(), _GRAPH
        return stack.step, STACKED_PACK
