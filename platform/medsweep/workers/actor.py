"""A worker: a training loop, and the jobs that need the data and a device."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import ray
import torch

from medsweep.display.console import say
from medsweep.errors import SweepError
from medsweep.failures import text_withheld
from medsweep.plan import DeviceChoice
from medsweep.search.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.folder import Folder
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import Assignment, Turn
from medsweep.workers.placement import Placement, local_device
from medsweep.workers.sight import require_sight
from medsweep_datasets import InputError, Shards
from medsweep_models import Objective, Pack, Recipe, Trial

Result = TypeVar("Result")


def is_for_the_user(error: BaseException) -> bool:
    """Whether its message says all, so that the driver should raise it without the worker's traceback."""
    return isinstance(error, InputError | SweepError)


@dataclass(frozen=True)
class Workbench:
    recipe: Recipe
    data: Shards
    objective: Objective
    sweep: Folder
    device_choice: DeviceChoice
    placement: Placement

    @property
    def device(self) -> torch.device:
        """Only the worker's own node knows whether its GPU has CUDA."""
        return local_device(self.device_choice if self.placement.gpus else "cpu")

    def without_pack(self) -> "Workbench":
        return replace(self, recipe=replace(self.recipe, packing=None))

    def config(self, trial: Assignment) -> Any:
        return make_config(self.recipe.config, trial.config)

    def untrained(self, trial: Assignment) -> Trial:
        return self.recipe.build(self.config(trial), self.data, trial.seed, self.device)

    def trained(self, trial: Assignment) -> Trial:
        """The plain trial, at its last checkpoint."""
        step, state = latest_checkpoint(self.sweep, trial.trial, trial.checkpoint)
        if state is None or step != trial.checkpoint:
            raise SweepError(
                f"The weights of {trial.trial} have just been lost or damaged. "
                "Run the same command again, and they train again."
            )
        plain = self.untrained(trial)
        plain.load(state)
        return plain


class Worker:
    def __init__(self, bench: Workbench, plain_pack: Callable[[], Pack] | None = None) -> None:
        gc.freeze()  # the libraries' objects, which every full collection would walk
        torch.set_num_threads(max(1, bench.placement.cpus))
        self._bench, self._plain_pack = bench, plain_pack

    def start(self) -> int:
        """How many trials suit this device, once it is known to see the storage and the data."""
        bench, node = self._bench, ray.get_runtime_context().get_node_id()[:6]
        require_sight(node, bench.sweep, bench.data)
        device = bench.device
        if bench.placement.gpus and device.type == "cpu":
            say(f"The GPU of Ray node {node} has no CUDA that torch can use, so its worker trains on a CPU core.")
        ranks = torch.distributed.get_world_size() if self._plain_pack else 1
        devices = ranks * (1 if device.type == "cuda" else torch.get_num_threads())
        self._loop = TrainingLoop(
            bench.recipe, bench.data, bench.objective.name, bench.sweep, device, self._plain_pack, devices
        )
        return bench.recipe.packing.size(device) if bench.recipe.packing else 1

    def advance(self, admit: Sequence[Assignment], drop: Sequence[str], seconds: float) -> Turn:
        with text_withheld(self._bench.sweep):
            return self._loop.advance(admit, drop, seconds)

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        with text_withheld(self._bench.sweep):
            return job(self._bench, *arguments)
