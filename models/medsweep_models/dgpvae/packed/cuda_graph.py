"""A stack's step in fused kernels, replayed as one CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor

from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.training.compiling import CHECKED_STEPS, captured, matches_plain

_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}


def fastest_sound_stepper(stack: Stack, dtype: torch.dtype) -> Callable[[], Tensor]:
    """The graph, if it can be built and gives the plain step's losses. Otherwise that step, with a warning."""

    @cache
    def graphed() -> Callable[[], Tensor]:
        from medsweep_models.dgpvae.packed.fused import FUSED  # only PyTorch's CUDA builds bring Triton

        with _undone(stack):
            return captured(partial(stack.step, FUSED))

    is_trusted = matches_plain(lambda: _losses(stack, graphed()), lambda: _losses(stack, stack.step), _TOLERANCE[dtype])
    return graphed() if is_trusted else stack.step


def _losses(stack: Stack, step: Callable[[], Tensor]) -> Tensor:
    with _undone(stack):
        return torch.stack([step() for _ in range(CHECKED_STEPS)])


@contextmanager
def _undone(stack: Stack) -> Iterator[None]:
    saved = [tensor.clone() for tensor in stack.changed_by_training]
    try:
        yield
    finally:
        for tensor, before in zip(stack.changed_by_training, saved, strict=True):
            tensor.copy_(before)
