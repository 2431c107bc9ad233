"""The choice between a stack's plain step and a faster one, which must first give the plain losses."""

from collections.abc import Callable, Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from medsweep_models.dgpvae.packed import networks
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.icu.windows import TrainingWindows
from medsweep_models.protocols.pack import STACKED_PACK
from medsweep_models.training.compiling import CHECKED_STEPS, is_compiling_wanted, matches_plain, or_fall_back
from medsweep_models.training.precision import PACK_TOLERANCE

Step = Callable[[], Tensor]

_VERDICTS = WeakKeyDictionary[TrainingWindows, dict[Hashable, bool]]()


class Stepper(NamedTuple):
    """A stack's step, the name of its path for the journal, and the encoder that scores on that path."""

    step: Step
    path: str
    encoder: networks.EncoderBuilder = networks.encoder


class FastPath(NamedTuple):
    """`build` gives a stack's step, and leaves its weights as they were. It may raise."""

    name: str
    build: Callable[[Stack], Step]
    encoder: networks.EncoderBuilder = networks.encoder


def fastest_sound_stepper(stack: Stack, fast: FastPath | None) -> Stepper:
    """The fast path, if it can be built and gives the plain step's losses. Otherwise that step, with a warning."""
    if fast and is_compiling_wanted() and _is_sound(fast, stack):
        with or_fall_back():
            return Stepper(fast.build(stack), fast.name, fast.encoder)
    return Stepper(stack.step, STACKED_PACK)


def _is_sound(fast: FastPath, stack: Stack) -> bool:
    """Checked once for a shape, on fresh weights: some trained ones magnify rounding beyond any useful tolerance.

    The gradient's norm is among the terms, and is the one that shows a wrong update.
    """

    def terms(build: Callable[[Stack], Step]) -> Tensor:
        step = build(stack.untrained_pair())
        return torch.stack([step() for _ in range(CHECKED_STEPS)])

    verdicts, shape = _VERDICTS.setdefault(stack.windows, {}), (fast, stack.shared, stack.latents, stack.dtype)
    if shape not in verdicts:
        sides = (lambda: terms(fast.build)), (lambda: terms(lambda pair: pair.step))
        verdicts[shape] = matches_plain(*sides, PACK_TOLERANCE[stack.dtype])
    return verdicts[shape]
