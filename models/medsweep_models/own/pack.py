"""A user's trials on one device. Those that are alike are stacked, and those that cannot be train one by one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.alike import Alike, Structure
from medsweep_models.own.parts import Parts
from medsweep_models.own.stack import Stack
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.own.vmap_signature import Attribute, own_floats, vmap_signature
from medsweep_models.protocols.pack import PLAIN_TRIAL, Losses, Packing
from medsweep_models.protocols.trial import Score, State
from medsweep_models.training.causes import first_line
from medsweep_models.training.graph_size import GraphSize
from medsweep_models.training.memory import PeakMemory

_MOST_SLOTS = {"cpu": 16, "cuda": 64}
_COPIES_OF_WEIGHTS = 4  # in a plain trial: with the gradient and Adam's moments


@dataclass(frozen=True)
class _Member:
    trial: ModuleTrial
    own_floats: list[Attribute]
    structure: Structure


class ModulePack:
    dtype = torch.float32

    def __init__(self, parts: Parts, config: Any, data: Shards, device: torch.device, may_compile: bool) -> None:
        self._parts, self._data, self._device = parts, data, device
        self._graphed = may_compile and device.type == "cuda"
        self._members: dict[str, _Member] = {}
        self._structures: dict[Hashable, Structure] = {}  # by vmap signature
        self._stacked: dict[Structure, Alike] = {}

    def add(self, key: str, config: Any, seed: int, state: State | None) -> None:
        trial = ModuleTrial(self._parts, config, self._data, seed, self._device)
        if state is not None:
            trial.load(state)
        self._members[key] = _member(trial, self._structures)

    def remove(self, key: str) -> None:
        if alike := self._holder(key):
            alike.remove(key)
        del self._members[key]

    def train(self, steps: int) -> dict[str, Losses]:
        groups, losses = defaultdict[Structure, dict[str, tuple[ModuleTrial, list[Attribute]]]](dict), {}
        for key, member in self._members.items():
            if member.structure.obstacle:
                losses[key] = _repeat(member.trial.step, steps)
            else:
                groups[member.structure][key] = member.trial, member.own_floats
        self._stacked = {structure: alike for structure, alike in self._stacked.items() if structure in groups}
        for structure, members in groups.items():
            if structure not in self._stacked:
                self._stacked[structure] = Alike(*next(iter(members.values())), structure, self._graphed)
        # Every stack's steps are queued before the host waits for any.
        queued = [(alike, alike.train(groups[structure], steps)) for structure, alike in self._stacked.items()]
        for alike, on_device in queued:
            terms = on_device.cpu()
            losses |= {key: dict(zip(alike.stack.terms, terms[slot], strict=True)) for key, slot in alike.slots.items()}
        return losses

    def score(self, keys: Sequence[str], split: Split) -> list[Score]:
        trials = [self._members[key].trial for key in keys]
        for key, trial in zip(keys, trials, strict=True):
            if alike := self._holder(key):
                trial.load(alike.state(key, trial, self._device))
        return [trial.score(split) for trial in trials]

    def state(self, key: str) -> State:
        trial, alike = self._members[key].trial, self._holder(key)
        return alike.state(key, trial, torch.device("cpu")) if alike else trial.state()

    def step_path(self, key: str) -> str:
        return alike.path if (alike := self._holder(key)) else PLAIN_TRIAL

    def peak_bytes(self) -> int:
        """Without the examples, which take as much for one trial as for many."""
        total = 0
        for structure, count in Counter(member.structure for member in self._members.values()).items():
            slots = self._stacked[structure].stack.slots if structure in self._stacked else 0
            has_room = self._graphed and not structure.obstacle
            total += structure.peak_bytes * max(slots, GraphSize().best(slots, count) if has_room else count)
        return total

    def _holder(self, key: str) -> Alike | None:
        """Of a member's state, unless its plain trial has that."""
        alike = self._stacked.get(self._members[key].structure)
        return alike if alike and key in alike.slots else None


def packing(parts: Parts) -> Packing:
    return Packing(
        build=partial(ModulePack, parts),
        group=lambda config, device: None,
        size=lambda device: _MOST_SLOTS[device.type],
        obstacle=lambda trial: _member(trial, {}).structure.obstacle,
    )


def _member(trial: ModuleTrial, structures: dict[Hashable, Structure]) -> _Member:
    """If the user's code needs a float to be one, the trial is stacked only with those whose floats are equal."""
    for with_the_users in (True, False):
        own = own_floats(trial.model, with_the_users)
        if (like := vmap_signature(trial.model, own)) not in structures:
            structures[like] = _structure(trial, own)
        if not structures[like].obstacle:
            break
    return _Member(trial, own, structures[like])


def _structure(trial: ModuleTrial, own: list[Attribute]) -> Structure:
    """From one step of a stack of one."""
    obstacle, peak = None, PeakMemory()
    try:
        with peak:
            stack = Stack(trial, own)
            stack.resize(1, kept=[])
            stack.step()
    except Exception as error:  # if the fault is the user's, the plain trial raises it again
        obstacle = first_line(error)
    return Structure(obstacle, peak.bytes + _COPIES_OF_WEIGHTS * sum(part.nbytes for part in trial.tensors().values()))


def _repeat(step: Callable[[], dict[str, Tensor]], steps: int) -> Losses:
    history = [step() for _ in range(steps)]
    return {name: torch.stack([terms[name] for terms in history], dim=-1).cpu() for name in history[0]}
