"""A stack's step, compiled and replayed as one CUDA graph."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from medsweep_models.dgpvae.packed.stack import Stack

_WARM_UP_STEPS = 3
_CHECKED_STEPS = 3
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}


def fastest_sound_stepper(stack: Stack, dtype: torch.dtype) -> Callable[[], Tensor]:
    """The graph, if it can be built and gives the uncompiled step's losses. Otherwise that step, with a warning."""
    plain = stack.stepper()
    try:
        with _undone(stack):
            graphed = _capture(stack.stepper(partial(torch.compile, dynamic=False, fullgraph=True)))
        torch.testing.assert_close(
            _losses(stack, graphed), _losses(stack, plain), rtol=_TOLERANCE[dtype], atol=1e-2, equal_nan=True
        )
    except Exception as error:  # compilers fail in many ways, and none should cost the sweep
        warnings.warn(f"Training without compilation and CUDA graphs, which is slower: {error}", stacklevel=1)
        return plain
    return graphed


def _capture(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    # Compilation and lazy allocation must be over before the capture, and happen off the default stream.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(stream)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        terms = step()

    def replay() -> Tensor:
        graph.replay()
        return terms.clone()

    return replay


def _losses(stack: Stack, step: Callable[[], Tensor]) -> Tensor:
    with _undone(stack):
        return torch.stack([step() for _ in range(_CHECKED_STEPS)])


@contextmanager
def _undone(stack: Stack) -> Iterator[None]:
    saved = [tensor.clone() for tensor in stack.changed_by_training]
    try:
        yield
    finally:
        for tensor, before in zip(stack.changed_by_training, saved, strict=True):
            tensor.copy_(before)
