import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from medsweep.errors import DeviceLost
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


def memory_for_packs(device: torch.device) -> int:
    """Half of what a GPU has free, or of the cores' share of their node's. The rest is for the data, and for slack."""
    if device.type == "cuda":
        return (torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)) // 2
    node = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return node * torch.get_num_threads() // (os.cpu_count() or 1) // 2


@contextmanager
def watching(device: torch.device) -> Iterator[None]:
    """Raises DeviceLost if the block has left the device unusable, whether it raised, or caught the error itself."""

    def require_usable() -> None:
        try:
            torch.get_device_module(device).synchronize()  # CUDA repeats a sticky error at every call
        except RuntimeError as error:
            raise DeviceLost(str(error).partition("\n")[0]) from None

    try:
        yield
    except Exception:
        require_usable()
        raise
    require_usable()


@contextmanager
def one_thread() -> Iterator[None]:
    """As a worker usually has, since more threads round differently. The caller then gets its own number back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
