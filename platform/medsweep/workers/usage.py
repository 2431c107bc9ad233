"""How busy a worker's device is. The names are those of MLflow's system metrics."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch


def peak_process_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def measuring(device: torch.device) -> Iterator[dict[str, float]]:
    """Gives a dict, which is filled at the end of the block. The CPU's figure is a share of the worker's own cores."""
    usage: dict[str, float] = {}
    start, cpu_start = time.monotonic(), time.process_time()
    yield usage
    core_seconds = max(time.monotonic() - start, 1e-6) * torch.get_num_threads()
    usage["cpu_utilization_percentage"] = min(100, 100 * (time.process_time() - cpu_start) / core_seconds)
    usage["peak_memory_megabytes"] = peak_process_bytes() / 1e6
    if device.type == "cuda":
        usage["gpu_memory_usage_megabytes"] = torch.cuda.memory_reserved(device) / 1e6
        with suppress(Exception):  # NVML's own kinds: a MIG slice has no such figure
            usage["gpu_utilization_percentage"] = torch.cuda.utilization(device)
