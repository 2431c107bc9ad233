import argparse
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    return parser


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} thread(s)"


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def alternate(jobs: Mapping[str, Callable[[], object]], rounds: int, device: torch.device) -> dict[str, list[float]]:
    """Each job's seconds in each round, after one to warm up. Taking turns shares out the machine's drift."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            synchronize(device)
            seconds[name].append(time.perf_counter() - start)
    return {name: times[1:] for name, times in seconds.items()}


def report_speedup(setting: str, seconds: Mapping[str, list[float]], steps: Mapping[str, int]) -> dict[str, Any]:
    """Of the second job over the first, each of which made so many trial-steps in a round."""
    milliseconds = {name: [1000 * time / steps[name] for time in times] for name, times in seconds.items()}
    speedups = [slow / fast for slow, fast in zip(*milliseconds.values(), strict=True)]
    print(setting)
    for name, times in milliseconds.items():
        print(f"{name:9}{median(times):8.3f} ms a trial-step ({min(times):.3f} to {max(times):.3f})")
    print(f"speed-up {median(speedups):8.2f}× ({min(speedups):.2f} to {max(speedups):.2f})")
    return {"setting": setting, "milliseconds": milliseconds, "speedups": speedups}


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median and the range."""
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def write_json(path: Path | None, figures: Mapping[str, Any]) -> None:
    if path:
        path.write_text(json.dumps(figures, indent=1), encoding="utf-8")
