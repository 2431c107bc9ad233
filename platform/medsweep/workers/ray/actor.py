"""A worker as a Ray actor."""

import gc
from collections.abc import Sequence
from typing import Any

import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, OutOfMemoryError, RayTaskError

from medsweep.console import say
from medsweep.errors import DeviceLost, SweepError, WorkerDied
from medsweep.workers.backend import Call
from medsweep.workers.devices import report_gpu_fault
from medsweep.workers.gpu_faults import kernel_fault, setup_fault
from medsweep.workers.ray.cluster import worker_runtime_env
from medsweep.workers.ray.nodes import require_access
from medsweep.workers.ray.processes import Inspected, Process, this_process
from medsweep.workers.worker import Worker, WorkerContext
from medsweep_datasets import InputError

NAMESPACE = "medsweep"
SELF_EXPLAINING = (InputError, SweepError)  # the driver raises these without the worker's traceback


class RayWorker(Worker):
    """A worker in a process of its own, on a node that may lack what the driver has."""

    followers: Sequence[Process] = ()  # a group's other ranks

    def start(self) -> int:
        gc.freeze()  # the libraries' objects, which every full collection would walk
        context, node = self._context, ray.get_runtime_context().get_node_id()[:6]
        require_access(context.sweep, context.data, node)
        if context.placement.gpus and (fault := kernel_fault()):
            if not (setup_fault() or context.may_forgo_gpu):  # it may be busy, or the only bad one of many
                raise DeviceLost(f"The NVIDIA GPU of Ray node {node} cannot be used. {fault}")
            report_gpu_fault(fault, f"Ray node {node}", context.may_forgo_gpu)
        elif context.placement.gpus and context.device.type == "cpu":  # it is not NVIDIA's
            say(f"The GPU of Ray node {node} has no CUDA that torch can use, so its worker trains on a CPU core.")
        return super().start()

    def processes(self) -> list[Process]:
        return [this_process(), *self.followers]


class ActorHandle(Inspected):
    """The driver's end of a `RayWorker` actor."""

    def __init__(self, name: str, context: WorkerContext) -> None:
        options: dict[str, Any] = {"num_cpus": context.placement.cpus, "num_gpus": context.placement.gpus}
        worker = ray.remote(RayWorker).options(
            name=name, namespace=NAMESPACE, **options, runtime_env=worker_runtime_env()
        )
        self._actor: Any = worker.remote(context)
        self._listing = self.call("processes")

    def call(self, method: str, *arguments: Any) -> Call:
        return getattr(self._actor, method).remote(*arguments)

    def result(self, call: Call) -> Any:
        try:
            return get_result(call)
        except (ActorDiedError, ActorUnavailableError, OutOfMemoryError) as error:
            raise WorkerDied(str(error)) from None
        except DeviceLost as error:  # the pool then ends its process, and starts another
            raise WorkerDied(error.fault) from None

    def stop(self) -> None:
        ray.kill(self._actor)


def get_result(call: Call) -> Any:
    try:
        return ray.get(call)
    except RayTaskError as error:
        raise error.cause if isinstance(error.cause, SELF_EXPLAINING) else error from None
