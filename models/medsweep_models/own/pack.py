"""Plain trials hold the state. For each stretch of training, those that are alike are stacked."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.parts import Parts
from medsweep_models.own.stack import Stack
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.own.vmap_signature import Attribute, own_floats, vmap_signature
from medsweep_models.protocols.pack import PLAIN_TRIAL, STACKED_PACK, Losses, Packing
from medsweep_models.protocols.trial import Score, State
from medsweep_models.training.causes import first_line
from medsweep_models.training.memory import PeakMemory

_MOST_SLOTS = {"cpu": 16, "cuda": 64}
_COPIES_OF_WEIGHTS = 4  # in a plain trial: with the gradient and Adam's moments


@dataclass(frozen=True)
class _Tried:
    """What a step of a stack of one has shown."""

    obstacle: str | None  # to vectorising it
    peak_bytes: int


@dataclass(frozen=True)
class _Member:
    trial: ModuleTrial
    own_floats: list[Attribute]
    vmap_signature: Hashable
    obstacle: str | None
    peak_bytes: int


class ModulePack:
    dtype = torch.float32

    def __init__(self, parts: Parts, config: Any, data: Shards, device: torch.device, may_compile: bool) -> None:
        self._parts, self._data, self._device = parts, data, device
        self._members: dict[str, _Member] = {}
        self._tried: dict[Hashable, _Tried] = {}

    def add(self, key: str, config: Any, seed: int, state: State | None) -> None:
        trial = ModuleTrial(self._parts, config, self._data, seed, self._device)
        if state is not None:
            trial.load(state)
        self._members[key] = _member(trial, self._tried)

    def remove(self, key: str) -> None:
        del self._members[key]

    def train(self, steps: int) -> dict[str, Losses]:
        alike, losses = defaultdict[Hashable, dict[str, _Member]](dict), {}
        for key, member in self._members.items():
            if member.obstacle:
                losses[key] = _repeat(member.trial.step, steps)
            else:
                alike[member.vmap_signature][key] = member
        for members in alike.values():
            stack = Stack([one.trial for one in members.values()], [one.own_floats for one in members.values()])
            terms = _repeat(stack.step, steps)
            for row, (key, state) in enumerate(zip(members, stack.states(), strict=True)):
                members[key].trial.load(state)
                losses[key] = {name: values[row] for name, values in terms.items()}
        return losses

    def score(self, keys: Sequence[str], split: Split) -> list[Score]:
        return [self._members[key].trial.score(split) for key in keys]

    def state(self, key: str) -> State:
        return self._members[key].trial.state()

    def step_path(self, key: str) -> str:
        return PLAIN_TRIAL if self._members[key].obstacle else STACKED_PACK

    def peak_bytes(self) -> int:
        examples = next(iter(self._members.values())).trial.examples("train").tensors
        shared = sum(tensor.nbytes for tensor in examples)
        return shared + sum(member.peak_bytes for member in self._members.values())


def packing(parts: Parts) -> Packing:
    return Packing(
        build=partial(ModulePack, parts),
        group=lambda config, device: None,
        size=lambda device: _MOST_SLOTS[device.type],
        obstacle=lambda trial: _member(trial, {}).obstacle,
    )


def _member(trial: ModuleTrial, tried: dict[Hashable, _Tried]) -> _Member:
    """If the user's code needs a float to be one, the trial is stacked only with those whose floats are equal."""
    candidates = [own_floats(trial.model, with_the_users) for with_the_users in (True, False)]
    for own, like in [(own, vmap_signature(trial.model, own)) for own in candidates]:
        if like not in tried:
            tried[like] = _try(trial, own)
        if not tried[like].obstacle:
            break
    return _Member(trial, own, like, tried[like].obstacle, tried[like].peak_bytes)


def _try(trial: ModuleTrial, own: list[Attribute]) -> _Tried:
    obstacle, peak = None, PeakMemory()
    try:
        with peak:
            Stack([trial], [own]).step()
    except Exception as error:  # if the fault is the user's, the plain trial raises it again
        obstacle = first_line(error)
    return _Tried(obstacle, peak.bytes + _COPIES_OF_WEIGHTS * sum(tensor.nbytes for tensor in trial.tensors().values()))


def _repeat(step: Callable[[], dict[str, Tensor]], steps: int) -> Losses:
    history = [step() for _ in range(steps)]
    return {name: torch.stack([terms[name] for terms in history], dim=-1).cpu() for name in history[0]}
