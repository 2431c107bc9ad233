"""Tuning problems whose every learning curve is known.

TaskSet (Metz et al., 2020) has 1,000 settings for each task, and any other takes the curve of the nearest.
LCBench (Zimmer et al., 2021) is read through YAHPO Gym's surrogate (Pfisterer et al., 2022).
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from scipy.spatial import KDTree
from scipy.stats import spearmanr

RUNGS = [2, 6, 18, 50]
_REFERENCE_SETTINGS = 20_000
_TASKSET_SETTINGS = ("rate", "beta1", "beta2", "epsilon", "l1", "l2", "linear_decay", "exponential_decay")
_LCBENCH_SETTINGS = (
    "batch_size",
    "learning_rate",
    "momentum",
    "weight_decay",
    "num_layers",
    "max_units",
    "max_dropout",
)
_VALIDATION_ACCURACY = 1  # the surrogate's column


@dataclass(frozen=True)
class Range:
    low: float
    high: float  # inclusive
    is_log: bool
    is_whole: bool = False

    def at(self, places: np.ndarray) -> np.ndarray:
        values = (
            self.low * (self.high / self.low) ** places if self.is_log else self.low + (self.high - self.low) * places
        )
        return values.round() if self.is_whole else values


@dataclass(frozen=True)
class Task:
    name: str
    ranges: dict[str, Range]
    losses: Callable[[np.ndarray, int], np.ndarray]  # of (settings, ranges) at a step; not finite once diverged

    def loss(self, config: Mapping[str, float], step: int) -> float:
        return float(self.losses(np.array([[config[name] for name in self.ranges]]), step)[0])

    @cached_property
    def final_losses(self) -> np.ndarray:
        """Of random settings, which are the same for all tasks of a family."""
        places = np.random.default_rng(0).random((len(self.ranges), _REFERENCE_SETTINGS))
        settings = np.column_stack([one.at(row) for one, row in zip(self.ranges.values(), places, strict=True)])
        return np.nan_to_num(self.losses(settings, RUNGS[-1]), nan=np.inf, posinf=np.inf)

    def regret(self, losses: np.ndarray) -> np.ndarray:
        """0 for the best of the random settings or better, and 1 for their median or worse."""
        best = self.final_losses.min()
        return ((losses - best) / (np.median(self.final_losses) - best)).clip(0, 1)


@cache
def load_tasks(folder: Path) -> dict[str, Task]:
    return {task.name: task for task in (*_taskset(folder / "taskset.npz"), *_lcbench(folder / "yahpo_lcbench"))}


def task_names(folder: Path, part: str) -> list[str]:
    """Two of each five are for "tuning", and the others for "reporting"."""
    return [name for place, name in enumerate(load_tasks(folder)) if (place % 5 in (1, 3)) == (part == "tuning")]


def related_task(folder: Path, task: Task) -> Task:
    """The other task of its family that puts settings in the most similar order."""
    family = [other for other in load_tasks(folder).values() if other.name != task.name and other.ranges == task.ranges]
    return max(family, key=lambda other: spearmanr(other.final_losses, task.final_losses).statistic)


def _taskset(path: Path) -> list[Task]:
    stored = np.load(path)
    names = sorted(name for name in stored if not name.endswith("_hp"))
    settings = stored[f"{names[0]}_hp"].astype(float)
    settings[:, 1:3] = 1 - settings[:, 1:3]  # TaskSet draws 1 - β on a log scale
    low, high = settings.min(0), settings.max(0)
    ranges = {name: Range(float(low[n]), float(high[n]), True) for n, name in enumerate(_TASKSET_SETTINGS)}
    widths = np.log(high / low)
    nearest = KDTree(np.log(settings) / widths)

    def task(name: str) -> Task:
        curves = stored[name].astype(float)
        return Task(name, ranges, lambda asked, step: curves[nearest.query(np.log(asked) / widths)[1], step])

    return [*map(task, names)]


def _lcbench(folder: Path) -> list[Task]:
    described = {one["name"]: one for one in json.loads((folder / "config_space.json").read_bytes())["hyperparameters"]}
    ranges = {
        name: Range(one["lower"], one["upper"], one["log"], one["type"] == "uniform_int")
        for name, one in zip(_LCBENCH_SETTINGS, map(described.__getitem__, _LCBENCH_SETTINGS), strict=True)
    }
    codes = json.loads((folder / "encoding.json").read_bytes())["OpenML_task_id"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    surrogate = onnxruntime.InferenceSession(folder / "model.onnx", options)

    def task(name: str) -> Task:
        def errors(settings: np.ndarray, step: int) -> np.ndarray:
            numbers = np.column_stack([np.full(len(settings), step), settings]).astype(np.float32)
            inputs = {"x_cat": np.full((len(settings), 1), codes[name], np.int32), "x_cont": numbers}
            return 1 - surrogate.run(None, inputs)[0][:, _VALIDATION_ACCURACY].astype(float) / 100

        return Task(f"lcbench-{name}", ranges, errors)

    return [*map(task, described["OpenML_task_id"]["choices"])]
