"""Why torch cannot use an NVIDIA GPU that this process was given. A fault is a sentence or two, with the remedy."""

import ctypes
import os
import re
import sys
from functools import cache
from pathlib import Path

import torch

_DEVICES, _PCI = Path("/dev"), Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_OLDEST_DRIVERS = {12: 525, 13: 580}  # by CUDA's major version


def setup_fault() -> str | None:
    """Of any visible GPU. It makes no CUDA context, so it takes no memory, and a GPU that is busy passes."""
    if not torch.cuda.is_available():
        return _why_unavailable()
    return next(filter(None, map(_architecture_fault, range(torch.cuda.device_count()))), None)


@cache
def kernel_fault(gpu: int | None = None) -> str | None:
    """Launches a kernel, by default on the current GPU. The first answer stands for the life of the process."""
    if not torch.cuda.is_available():
        return _why_unavailable()
    try:
        torch.ones(2, device="cuda" if gpu is None else f"cuda:{gpu}").sum().item()
    except RuntimeError as error:
        return _architecture_fault(gpu) or f"A kernel fails on it ({_first_line(error)}). Check `nvidia-smi`."
    return None


def _architecture_fault(gpu: int | None) -> str | None:
    """Machine code runs on later GPUs of the same major version, and PTX on any later GPU."""
    has = torch.cuda.get_device_capability(gpu)
    names = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    built = [((int(major), int(minor)), kind == "compute") for kind, major, minor in names]
    if not built or any(code <= has and (is_ptx or code[0] == has[0]) for code, is_ptx in built):
        return None
    listed = ", ".join(f"{major}.{minor}" for major, minor in sorted(dict(built)))
    return (
        f"The {torch.cuda.get_device_name(gpu)} has compute capability {has[0]}.{has[1]}, and torch "
        f"{torch.__version__} is built for {listed}. Install a build for it, or hide it with CUDA_VISIBLE_DEVICES."
    )


def _why_unavailable() -> str | None:
    """None where there is no NVIDIA GPU, or where it is withheld, as from a Slurm job that asked for none."""
    if sys.platform != "linux" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if not any(os.access(file, os.R_OK | os.W_OK) for file in _DEVICES.glob("nvidia[0-9]*")):
            return "It has no NVIDIA driver. Install one." if _has_card_without_driver() else None
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return _off_the_path("libnvidia-ml.so.1")
        return f"Its driver does not answer ({error}). After an update of the driver, reboot."
    try:
        if not pynvml.nvmlDeviceGetCount():
            return None
        driver, supported = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlSystemGetCudaDriverVersion() // 1000
    finally:
        pynvml.nvmlShutdown()
    return _why_torch_sees_none(driver, supported)


def _why_torch_sees_none(driver: str, supported_cuda: int) -> str | None:
    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA. Install a CUDA build."
    if supported_cuda < (needed := int(torch.version.cuda.partition(".")[0])):
        newer = f"driver {_OLDEST_DRIVERS[needed]} or later" if needed in _OLDEST_DRIVERS else "a newer driver"
        return (
            f"Its driver, {driver}, is too old for torch {torch.__version__}, which is built for CUDA {needed}. "
            f"Install {newer}, or a torch for CUDA {supported_cuda}."
        )
    try:
        ctypes.CDLL("libcuda.so.1")
        torch.cuda.init()
    except OSError:
        return _off_the_path("libcuda.so.1")
    except RuntimeError as error:
        return f"CUDA does not start ({_first_line(error)}). Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    return None


def _has_card_without_driver() -> bool:
    """A container sees its host's cards too, but those have NVIDIA's driver, or the one that lends them to a VM."""
    return any(
        (card / "vendor").read_text().startswith(_NVIDIA)
        and (card / "class").read_text().startswith(_DISPLAY_CLASS)
        and (card / "driver").resolve().name in ("driver", "nouveau")
        for card in _PCI.glob("*")
    )


def _off_the_path(library: str) -> str:
    return (
        f"The driver's {library} is not on the library path. Add its folder to LD_LIBRARY_PATH: in a container, it is "
        "often /usr/local/nvidia/lib64."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
