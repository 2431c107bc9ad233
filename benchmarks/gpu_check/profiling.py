"""Where a step's time goes: a GPU's kernels, or in a rehearsal PyTorch's operators."""

from collections.abc import Callable

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from benchmarks.gpu_check.isolation import Figures
from benchmarks.timing import synchronize

_TOP = 20


def profiled(train: Callable[[int], object], steps: int, device: torch.device) -> Figures:
    """Each figure is for one step. A graph's kernels are one launch for the host."""
    on_gpu = device.type == "cuda"
    train(1)
    synchronize(device)
    with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu], acc_events=True) as profiler:
        train(steps)
        synchronize(device)
    events = [event for event in profiler.key_averages() if not event.is_user_annotation]
    kernels = [
        {
            "name": event.key[:120],
            "calls": event.count / steps,
            "milliseconds": (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1000 / steps,
        }
        for event in events
        if event.device_type == (DeviceType.CUDA if on_gpu else DeviceType.CPU)
    ]
    if not kernels:
        raise RuntimeError("The profiler saw no kernel. CUPTI may be missing.")

    def host_calls(word: str) -> float:
        return sum(event.count for event in events if event.key.startswith("cu") and word in event.key) / steps

    return {
        "kernels": sum(kernel["calls"] for kernel in kernels),
        "busy_milliseconds": sum(kernel["milliseconds"] for kernel in kernels),
        "host_launches": host_calls("Launch"),
        "host_waits": host_calls("Synchronize"),
        "top": sorted(kernels, key=lambda kernel: -kernel["milliseconds"])[:_TOP],
    }
