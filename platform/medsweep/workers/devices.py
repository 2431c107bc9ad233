from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from medsweep.console import say
from medsweep.errors import DeviceLost
from medsweep.plan.options import DeviceChoice
from medsweep.plan.plan import Plan
from medsweep.workers import allocation
from medsweep.workers.gpu_faults import kernel_fault
from medsweep_datasets import InputError


@dataclass(frozen=True)
class Placement:
    """What a process reserves: an actor, or each rank of a group."""

    cpus: int
    gpus: int = 0


def local_device(choice: DeviceChoice) -> torch.device:
    """The GPU only if a kernel runs on it."""
    is_usable = choice != "cpu" and torch.cuda.is_available() and not kernel_fault()
    if choice == "cuda" and not is_usable:
        raise InputError("--device cuda cannot run here: torch finds no CUDA device. Use --device cpu.")
    return torch.device("cuda" if is_usable else "cpu")


def driver_device(plan: Plan) -> torch.device:
    """For training in the driver's own process."""
    if plan.options.device != "cpu":
        report_gpu_fault(kernel_fault(), "this machine", plan.may_forgo_gpu)
    return local_device(plan.options.device)


def report_gpu_fault(fault: str | None, machine: str, may_forgo_gpu: bool) -> None:
    """Refuses the sweep, or says why it trains on the CPU."""
    if fault and not may_forgo_gpu:
        raise InputError(f"The NVIDIA GPU of {machine} cannot be used. {fault} To train without it, add --device cpu.")
    if fault:
        say(f"The NVIDIA GPU of {machine} cannot be used, so trials there train on the CPU. {fault}")


def memory_for_packs(device: torch.device) -> int:
    """Half of what a GPU has free, or of one core's share of the memory. The rest is for the data, and for slack."""
    if device.type == "cuda":
        return (torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)) // 2
    return allocation.memory() // allocation.cores() // 2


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
    """As a worker has, since more threads round differently. The caller then gets its own number back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
