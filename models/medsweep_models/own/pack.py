"""A user's trials on one device. Those that are alike are stacked, and those that cannot be train one by one."""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.alike import Alike, Structure
from medsweep_models.own.parts import Parts
from medsweep_models.own.seeding import seeded
from medsweep_models.own.stack import Stack
from medsweep_models.own.trial import ModuleTrial, precision_of
from medsweep_models.own.vmap_signature import Attribute, own_floats, vmap_signature
from medsweep_models.protocols.pack import PLAIN_TRIAL, Losses, Packing, losses_of
from medsweep_models.protocols.pretrained import Pretrained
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
    def __init__(
        self,
        parts: Parts,
        config: Any,
        data: Shards,
        device: torch.device,
        may_compile: bool,
        *,
        steps: int | None = None,
        pretrained: Pretrained | None = None,
    ) -> None:
        self._new_trial = partial(ModuleTrial, parts, data=data, device=device, steps=steps, pretrained=pretrained)
        self._device, self.dtype = device, precision_of(config, device)
        self._graphed = may_compile and device.type == "cuda"
        self._members: dict[str, _Member] = {}
        self._structures: dict[Hashable, Structure] = {}  # by vmap signature
        self._stacked: dict[Structure, Alike] = {}

    def add(self, key: str, config: Any, seed: int, state: State | None) -> None:
        trial = self._new_trial(config, seed=seed)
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
                losses[key] = losses_of(member.trial.step, steps)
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
        group=precision_of,
        size=lambda device: _MOST_SLOTS[device.type],
        obstacle=lambda trial: _member(trial, {}).structure.obstacle,
    )


def _member(trial: ModuleTrial, structures: dict[Hashable, Structure]) -> _Member:
    """If the user's code needs a float to be one, the trial is stacked only with those whose floats are equal."""
    if trial.why_alone:  # it fills its worker, since it may hold a Dataset's processes and caches
        return _Member(trial, [], Structure(trial.why_alone, sys.maxsize))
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
        with peak, seeded(trial.device, 0):
            before = _generator_states()
            stack = Stack(trial, own)
            stack.resize(1, kept=[])
            stack.step()
            if _generator_states() != before:
                obstacle = "It draws from `random` or `np.random`, and a stack would share one draw among its trials."
    except Exception as error:  # if the fault is the user's, the plain trial raises it again
        obstacle = first_line(error)
    return Structure(obstacle, peak.bytes + _COPIES_OF_WEIGHTS * sum(part.nbytes for part in trial.tensors().values()))


def _generator_states() -> object:
    numpys: Any = np.random.get_state()
    return random.getstate(), numpys[1].tobytes(), numpys[2:]
