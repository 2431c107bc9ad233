"""Workers that take one tick for each step, and look their scores up."""

import heapq
import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from benchmarks.curves.tasks import RUNGS, Task

WORKERS = 4


class Search(Protocol):
    def take(self) -> tuple[str, Mapping[str, float], int] | None:
        """A trial to train, its settings, and the step that it goes on from."""

    def report(self, trial: str, step: int, loss: float) -> bool:
        """Whether the trial keeps its worker."""


def replay(task: Task, search: Search, budget: int) -> np.ndarray:
    """The least loss of a completed trial, after each number of steps from 0 to `budget`."""
    best, events = np.full(budget + 1, np.inf), list[tuple[int, str, int]]()
    configs, now, spent = dict[str, Mapping[str, float]](), 0, 0

    def train(trial: str, step: int) -> None:
        rung = next(rung for rung in RUNGS if rung > step)
        heapq.heappush(events, (now + rung - step, trial, rung))

    while True:
        while len(events) < WORKERS and (taken := search.take()):
            trial, configs[trial], step = taken
            train(trial, step)
        if not events or (spent := spent + (events[0][0] - now) * len(events)) > budget:
            return best
        now, trial, step = heapq.heappop(events)
        loss = task.loss(configs[trial], step)
        if step == RUNGS[-1] and math.isfinite(loss):
            best[spent:] = np.minimum(best[spent:], loss)
        if search.report(trial, step, loss):
            train(trial, step)
