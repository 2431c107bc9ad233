"""A step as one CUDA graph. It is trusted only once it has given the plain step's losses."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor

CHECKED_STEPS = 3

_WARM_UP_STEPS = 2
_IS_WANTED = ContextVar("is_wanted", default=True)


@contextmanager
def uncompiled() -> Iterator[None]:
    """For a debugger, which sees nothing of a graph's replay. It holds for a user's `torch.compile` too."""
    token = _IS_WANTED.set(False)
    try:
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:
        _IS_WANTED.reset(token)


def is_compiling_wanted() -> bool:
    return _IS_WANTED.get()


@contextmanager
def undone(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Puts their values back afterwards, in place."""
    saved = [tensor.clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, before in zip(tensors, saved, strict=True):
            tensor.copy_(before)


@contextmanager
def or_fall_back() -> Iterator[None]:
    """Turns an error into a warning, and goes on after the block."""
    try:
        yield
    except Exception as error:  # compilers fail in many ways, and none should cost the sweep
        warnings.warn(f"Training without compilation and CUDA graphs, which is slower: {error}", stacklevel=1)


def require_no_wait(step: Callable[[], Tensor]) -> None:
    """Makes a step, and raises if it waits for the GPU. In a capture, that could leave PyTorch's CUDA state broken."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode(before)


@dataclass(frozen=True)
class _Replay:
    graph: torch.cuda.CUDAGraph
    terms: Tensor
    step: Callable[[], Tensor]  # a graph has only its tensors' addresses, so this keeps them from being freed

    def __call__(self) -> Tensor:
        self.graph.replay()
        return self.terms.clone()


def captured(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Makes a few real steps first. From then on, each tensor that the step reads must be changed only in place."""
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
    return _Replay(graph, terms, step)


def matches_plain(compiled_losses: Callable[[], Tensor], plain_losses: Callable[[], Tensor], tolerance: float) -> bool:
    """Warns if it does not. Each side must leave the trial as it found it."""
    if is_compiling_wanted():
        with or_fall_back():
            torch.testing.assert_close(compiled_losses(), plain_losses(), rtol=tolerance, atol=1e-2, equal_nan=True)
            return True
    return False
