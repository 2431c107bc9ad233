"""A worker: a training loop, and the jobs that need the data and a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from medsweep.errors import SweepError
from medsweep.search.configs import make_config
from medsweep.storage.folder import Folder
from medsweep.storage.tensors import load_checkpoint
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import Assignment, Turn
from medsweep_datasets import InputError, Shards
from medsweep_models import Objective, Pack, Recipe, Trial

Result = TypeVar("Result")


def is_for_the_user(error: BaseException) -> bool:
    """Whether its message says all, so that the driver should raise it without the worker's traceback."""
    return isinstance(error, InputError | SweepError | OSError)


@dataclass(frozen=True)
class Workbench:
    recipe: Recipe
    data: Shards
    objective: Objective
    sweep: Folder
    device: torch.device

    def config(self, trial: Assignment) -> Any:
        return make_config(self.recipe.config, trial.config)

    def trained(self, trial: Assignment) -> Trial:
        """The plain trial, at its last checkpoint."""
        plain = self.recipe.build(self.config(trial), self.data, trial.seed, self.device)
        plain.load(load_checkpoint(self.sweep, trial.trial, trial.checkpoint))
        return plain


class Worker:
    def __init__(self, bench: Workbench, threads: int, plain_pack: Pack | None = None) -> None:
        torch.set_num_threads(threads)
        self._bench = bench
        self._loop = TrainingLoop(bench.recipe, bench.data, bench.objective.name, bench.sweep, bench.device, plain_pack)

    def capacity(self) -> int:
        """How many trials suit this device, once it is known to see the storage and the data."""
        bench = self._bench
        for what, visible in (("storage", bench.sweep.exists()), ("data", bench.data.is_reachable())):
            if not visible:
                raise InputError(f"A Ray node cannot see the {what}. Keep it in a folder that every node mounts.")
        return bench.recipe.packing.size(bench.device) if bench.recipe.packing else 1

    def advance(self, admit: Sequence[Assignment], drop: Sequence[str]) -> Turn:
        return self._loop.advance(admit, drop)

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        return job(self._bench, *arguments)
