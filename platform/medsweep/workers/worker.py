import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from typing import Any, TypeVar

import torch
from ray import cloudpickle

from medsweep import activity
from medsweep.errors import SweepError
from medsweep.plan.definitions import ChangedGlobals
from medsweep.plan.options import DeviceChoice
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.failures import text_withheld
from medsweep.storage.folder import Folder
from medsweep.workers.devices import Placement, local_device, memory_for_packs, watching
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import StepResult, TrialSpec
from medsweep.workers.packs import Fold
from medsweep.workers.usage import measuring
from medsweep_datasets import Shards
from medsweep_models import Objective, Pack, Recipe, Trial
from medsweep_models.training.precision import without_tf32

Result = TypeVar("Result")


@dataclass(frozen=True)
class WorkerContext:
    """All that a worker knows of its sweep. Jobs get one, and build their trials from it."""

    recipe: Recipe
    data: Shards
    objective: Objective
    sweep: Folder
    device_choice: DeviceChoice
    placement: Placement
    changed_globals: ChangedGlobals = field(default_factory=dict)
    pack: int | None = None  # the user's own size, which no estimate of memory limits
    script: str = ""  # its text
    may_forgo_gpu: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A script may have added folders to `sys.path`, which another process needs before it can read the recipe."""
        added = [entry for entry in sys.path if entry and not entry.startswith((sys.prefix, sys.base_prefix))]
        return _received, (added, cloudpickle.dumps([getattr(self, one.name) for one in fields(self)]))

    @property
    def device(self) -> torch.device:
        """Only the worker's own node knows whether its GPU has CUDA."""
        return local_device(self.device_choice if self.placement.gpus else "cpu")

    def without_pack(self) -> "WorkerContext":
        return replace(self, recipe=replace(self.recipe, packing=None))

    def config(self, trial: TrialSpec) -> Any:
        return make_config(self.recipe.config, trial.config)

    def untrained(self, trial: TrialSpec) -> Trial:
        return self.recipe.build(self.config(trial), self.data, trial.seed, self.device)

    def trained(self, trial: TrialSpec) -> Trial:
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


def _received(path: list[str], content: bytes) -> WorkerContext:
    sys.path[:0] = [entry for entry in path if entry not in sys.path]
    return WorkerContext(*cloudpickle.loads(content))


class Worker:
    """Trains trials on one device with `advance`, and runs other jobs that need the data and a device with `run`."""

    def __init__(self, context: WorkerContext, plain_pack: Callable[[Fold], Pack] | None = None) -> None:
        torch.set_num_threads(1)  # more would round differently, and wait for each other on a busy machine
        self._context, self._plain_pack = context, plain_pack
        for (module, name), value in context.changed_globals.items():
            setattr(import_module(module), name, value)

    def start(self) -> int:
        """Returns the most trials that suit this device. Each step's result then says how many fit."""
        context, device = self._context, self._context.device
        ranks = torch.distributed.get_world_size() if self._plain_pack else 1
        memory, objective = math.inf if context.pack else memory_for_packs(device), context.objective.name
        self._loop = TrainingLoop(
            context.recipe, context.data, objective, context.sweep, device, self._plain_pack, ranks, memory
        )
        return context.recipe.packing.size(device) if context.recipe.packing else 1

    @without_tf32()
    def advance(self, admit: Sequence[TrialSpec], drop: Sequence[str], seconds: float) -> StepResult:
        """If the device is lost, so is the whole result, whose failures would be no fault of their trials."""
        device = self._context.device
        with watching(device), text_withheld(self._context.sweep), measuring(device) as usage:
            result = self._loop.advance(admit, drop, seconds)
        return replace(result, usage=usage, longest=dict(activity.record.longest))

    @without_tf32()
    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        with watching(self._context.device), text_withheld(self._context.sweep):
            return job(self._context, *arguments)
