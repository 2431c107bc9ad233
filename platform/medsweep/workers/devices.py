from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from medsweep.plan.options import DeviceChoice
from medsweep_datasets import InputError


@dataclass(frozen=True)
class Placement:
    """What a process reserves: an actor, or each rank of a group."""

    cpus: int
    gpus: int = 0


def local_device(choice: DeviceChoice) -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda cannot run here: torch finds no CUDA device. Use --device cpu.")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """As a worker usually has, since more threads round differently. The caller then gets its own number back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
