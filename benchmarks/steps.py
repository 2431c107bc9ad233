"""What the benchmarks of a training step share: their contenders, and several eager processes on one device."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from threading import Barrier
from typing import Any

import torch

from benchmarks.timing import synchronize
from medsweep_datasets import Shards
from medsweep_models import Pack, Recipe
from medsweep_models.training.precision import without_tf32

Step = Callable[[], object]
NewStep = Callable[[], Step]  # builds a trial, in another process


def repeat(step: Step, steps: int) -> None:
    for _ in range(steps):
        step()


def filled_pack(recipe: Recipe, configs: Sequence[Any], data: Shards, device: torch.device) -> Pack:
    """Each member's key and seed are its place in `configs`."""
    assert recipe.packing
    pack = recipe.packing.build(configs[0], data, device, True)
    for seed, config in enumerate(configs):
        pack.add(str(seed), config, seed, None)
    return pack


@without_tf32()
def train(pack: Pack, steps: int) -> None:
    """As a worker does. The eager contenders keep PyTorch's default, which allows TF32."""
    pack.train(steps)


@contextmanager
def sharing(device: torch.device, most: int, seconds: float) -> Iterator[Callable[[NewStep, int], float]]:
    """Gives a function of a trial and a number of processes: the milliseconds from one step of any to the next."""
    spawning = get_context("spawn")
    with spawning.Manager() as manager, ProcessPoolExecutor(most, spawning) as pool:

        def milliseconds(new_step: NewStep, processes: int) -> float:
            barrier = manager.Barrier(processes)
            runs = [pool.submit(_steps_a_second, new_step, device, barrier, seconds) for _ in range(processes)]
            return 1000 / sum(run.result() for run in runs)

        yield milliseconds


def _steps_a_second(new_step: NewStep, device: torch.device, start_together: Barrier, seconds: float) -> float:
    torch.set_num_threads(1)
    try:
        repeat(step := new_step(), 2)
        synchronize(device)
    finally:
        start_together.wait()  # even so, or the others would wait for ever
    start, steps = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        step()
        steps += 1
    synchronize(device)
    return steps / (time.perf_counter() - start)
