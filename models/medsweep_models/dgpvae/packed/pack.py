"""Which trial sits in which slot, and how large the stack should be."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import new_icu_model, trained_reach
from medsweep_models.dgpvae.packed import native
from medsweep_models.dgpvae.packed.cuda_graph import FUSED_GRAPH
from medsweep_models.dgpvae.packed.stack import Newcomer, Stack
from medsweep_models.dgpvae.packed.steppers import FastPath, Stepper, fastest_sound_stepper
from medsweep_models.icu.channels import rotated
from medsweep_models.icu.scores import rung_scores
from medsweep_models.icu.windows import TrainingWindows, window_of
from medsweep_models.protocols.pack import STACKED_PACK, Losses, Packing
from medsweep_models.protocols.trial import Score, State
from medsweep_models.training.graph_size import GraphSize, power_of_two_from
from medsweep_models.training.precision import matmul_dtype

_MOST_SLOTS = {"cpu": 4, "cuda": 128}
_LEAST_GRAPH_LATENTS = 8  # the tensor cores want rows of 16 bytes

_PER_SLOT_FIELDS = (
    "beta",
    "latent_dim",
    "length_scales",
    "kernel",
    "cauchy_scale",
    "hurst",
    "posterior",
    "learning_rate",
    "gradient_clip",
    "rotation",
)


@dataclass
class _Member:
    config: Config
    place: int | Newcomer  # its slot, once it has one


class StackedPack:
    def __init__(self, config: Config, data: Shards, device: torch.device, may_compile: bool) -> None:
        self.dtype = matmul_dtype(config.precision, device)
        self._shared, self._data, self._device = shared_settings(config), data, device
        self._graphed = may_compile and device.type == "cuda"
        self._fast_path = _fast_path(device, self.dtype) if may_compile else None
        self._members: dict[str, _Member] = {}
        windows = data.cached(TrainingWindows, window_of(config, data), device)
        self._stack = Stack(self._shared, windows, slots=0, latents=1, dtype=self.dtype)
        self._graph_size = GraphSize()
        self._stepper: Stepper | None = None

    def add(self, key: str, config: Config, seed: int, state: State | None) -> None:
        self._members[key] = _Member(config, self._stack.newcomer(config, seed, state))

    def remove(self, key: str) -> None:
        del self._members[key]

    def train(self, steps: int) -> dict[str, Losses]:
        slots, stepper = self._ready_to_train()
        terms = torch.stack([stepper.step() for _ in range(steps)], dim=-1).cpu()
        self._graph_size.count(self._stack.slots, len(slots), steps)
        return {key: dict(zip(self._stack.terms, terms[:, slot], strict=True)) for key, slot in slots.items()}

    def score(self, keys: Sequence[str], split: Split) -> list[Score]:
        slots, stepper = self._ready_to_train()
        configs = [self._members[key].config for key in keys]
        scored = [slots[key] for key in keys], max(config.latent_dim for config in configs)
        networks = self._stack.encoder(*scored, stepper.encoder), partial(self._stack.decode, *scored)
        encode, decode = rotated(*networks, configs, self._data, self._device)
        back, _ = trained_reach(self._shared, window_of(self._shared, self._data))
        return rung_scores(encode, decode, back, new_icu_model, configs, self._data, split, self._device)

    def state(self, key: str) -> State:
        member = self._members[key]
        if isinstance(member.place, int):
            return self._stack.state(member.place, member.config)
        return self._stack.layout(member.config.latent_dim).state_of(member.place.rows.clone(), member.place.steps)

    def step_path(self, key: str) -> str:
        return self._stepper.path if self._stepper else STACKED_PACK

    def peak_bytes(self) -> int:
        """Of the next stack, or of the present one if that is larger, since another pack may grow first."""
        sizes = [self._best_size(), (self._stack.slots, self._stack.latents)]
        return max(slots * self._stack.slot_bytes(latents) for slots, latents in sizes)

    def _ready_to_train(self) -> tuple[dict[str, int], Stepper]:
        slots = self._seat_members()
        self._stepper = self._stepper or fastest_sound_stepper(self._stack, self._fast_path)
        return slots, self._stepper

    def _seat_members(self) -> dict[str, int]:
        slots = {key: member.place for key, member in self._members.items() if isinstance(member.place, int)}
        if (best := self._best_size()) != (self._stack.slots, self._stack.latents):
            self._stepper = None  # first, since a graph's memory is then free
            self._stack = self._stack.resized(*best, kept=list(slots.values()))
            for slot, key in enumerate(slots):
                self._members[key].place = slots[key] = slot

        free = iter(sorted(set(range(self._stack.slots)) - set(slots.values())))
        for key, member in self._members.items():
            if not isinstance(member.place, int):
                slots[key] = next(free)
                self._stack.seat(slots[key], member.place)
                member.place = slots[key]
        return slots

    def _best_size(self) -> tuple[int, int]:
        """An exact fit where a new stack costs milliseconds. Where it costs a new graph, one that lasts."""
        slots, latents = (len(self._members), max(member.config.latent_dim for member in self._members.values()))
        if not self._graphed:
            return slots, latents
        latents = max(_LEAST_GRAPH_LATENTS, self._stack.latents, power_of_two_from(latents))
        return self._graph_size.best(self._stack.slots, slots), latents


def shared_settings(config: Config) -> Config:
    """The configuration with every field that a slot can have to itself reset. Slots share whether they have a head."""
    defaults = {name: getattr(Config, name) for name in _PER_SLOT_FIELDS}
    return replace(config, **defaults, outcome_weight=float(config.outcome_weight > 0))


def group(config: Config, device: torch.device) -> Hashable:
    """A GPU pads every latent size into one graph. A CPU stacks only equal sizes.

    There, padding costs more than stacking saves, and changes which matrix kernel runs and so its rounding.
    """
    return shared_settings(config), None if device.type == "cuda" else config.latent_dim


def size(device: torch.device) -> int:
    """The compiled step gains nothing from neighbours, and a lone trial tells the search its score sooner."""
    return 1 if device.type == "cpu" and native.is_available() else _MOST_SLOTS[device.type]


def _fast_path(device: torch.device, dtype: torch.dtype) -> FastPath | None:
    if device.type == "cuda":
        return FUSED_GRAPH
    return native.COMPILED_STEP if native.is_available(dtype) else None


PACKING = Packing(build=StackedPack, group=group, size=size)
