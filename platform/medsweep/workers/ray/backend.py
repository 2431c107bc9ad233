import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayActorError, TaskUnschedulableError, WorkerCrashedError

from medsweep import settings
from medsweep.errors import StorageOutage, SweepError
from medsweep.plan.plan import Plan
from medsweep.storage.probe import storage_probe
from medsweep.workers.backend import Call, WorkerHandle
from medsweep.workers.devices import Placement, report_gpu_fault
from medsweep.workers.ray import cluster
from medsweep.workers.ray.actor import NAMESPACE, ActorHandle, get_result
from medsweep.workers.ray.nodes import (
    Node,
    gpu_faults,
    live_nodes,
    possible_nodes,
    require_access,
    start_on,
    wait_for_a_first_node,
)
from medsweep.workers.ray.placement import cpu_processes, place_workers, require_room, uses_gpus
from medsweep.workers.worker import Result, Worker, WorkerContext
from medsweep_datasets import InputError

_POLL_SECONDS = 1.0
_STOP_SECONDS = 10


class RayBackend:
    """Runs each worker as a Ray actor or, with `--workers`, as a Ray Train group. It connects when first needed."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._on_close, self._groups = plan, ExitStack(), list[Any]()
        self._is_connected = self._has_ended_predecessors = False
        self._gpus_work: bool | None = None  # until a node has been asked
        self.is_shared = bool(settings.ray_address()) or ray.is_initialized()

    def connect(self) -> None:
        if self._is_connected:
            return
        self._on_close.enter_context(cluster.connection())
        self._is_connected, device = True, self._plan.options.device
        wait_for_a_first_node(with_gpu=device == "cuda")
        live, possible = live_nodes(), possible_nodes()
        self._choose_devices(live, possible)
        require_room(self._plan, max(possible, live, key=lambda nodes: sum(map(self._devices, nodes))), self._on_gpus)
        if len(live) > 1:
            self._require_access([node for node in live if self._devices(node)])

    def placements(self) -> tuple[list[Placement], list[Placement]]:
        self.connect()
        live, possible = live_nodes(), possible_nodes()
        if self._on_gpus and self._gpus_work is None:  # the cluster had scaled to zero
            self._choose_devices(live, possible)
        return place_workers(self._plan, live, self._on_gpus), place_workers(self._plan, possible, self._on_gpus)

    def describe(self) -> str:
        live, possible = map(len, self.placements())
        most, count, device = "up to " * (possible > live), max(live, possible), "gpu" if self._on_gpus else "cpu"
        if self._plan.workers:
            return f"{most}{count} Ray Train group{'s' * (count > 1)} of {self._plan.workers} × {device}"
        return f"{most}{count} × {device}"

    def start(self, sweep_id: str, context: WorkerContext) -> WorkerHandle:
        if not self._has_ended_predecessors:
            self._end_predecessors(sweep_id)
        name = f"{sweep_id}-{uuid.uuid4().hex}"
        if not self._plan.workers:
            return ActorHandle(name, context)
        from medsweep.workers.ray.train.group import GroupHandle

        self._groups.append(group := GroupHandle(name, context, self._plan.workers))
        return group

    def wait(self, calls: list[Call], seconds: float) -> list[Call]:
        ray.wait(calls, timeout=seconds)
        return ray.wait(calls, num_returns=len(calls), timeout=0)[0]

    def map(
        self, context: WorkerContext, job: Callable[..., Result], cases: Sequence[tuple], on_poll: Callable[[], None]
    ) -> Iterator[tuple[int, Result]]:
        """As Ray tasks, which Ray repeats if their process dies."""
        self.connect()
        has_cpus = any(node.cpus for node in (*live_nodes(), *possible_nodes()))
        task: Any = ray.remote(_run_job).options(num_cpus=int(has_cpus))
        waiting, running, most = enumerate(cases), dict[Call, int](), self._plan.options.max_devices
        try:
            while True:
                # Only as many as fit now: tasks that wait would have the autoscaler add GPU nodes for CPU work.
                cores = max(1, sum(cpu_processes(self._plan, node) for node in live_nodes()))
                for number, case in islice(waiting, max(0, min(cores, most or cores) - len(running))):
                    running[task.remote(context, job, case)] = number
                if not running:
                    return
                for done in self.wait(list(running), _POLL_SECONDS):
                    yield running.pop(done), get_result(done)
                on_poll()
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)

    def close(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for group in self._groups:
            group.wait_until_stopped(max(0, deadline - time.monotonic()))
        self._on_close.close()

    def _choose_devices(self, live: list[Node], possible: list[Node]) -> None:
        """GPUs, unless none of them works. A node that joins later is checked by its workers."""
        plan, has_gpus = self._plan, any(node.gpus for node in (*live, *possible))
        # Ray counts no GPU on a node whose driver it cannot load.
        suspects = [node for node in live if (node.gpus if has_gpus else node.cpus)]
        if plan.options.device != "cpu" and (faults := gpu_faults(suspects)):
            for machine, fault in faults.items():
                report_gpu_fault(fault, machine, plan.may_forgo_gpu)
            self._gpus_work = not all(faults.values())
        self._on_gpus = self._gpus_work is not False and uses_gpus(plan.options.device, [*live, *possible])

    def _devices(self, node: Node) -> int:
        return node.gpus if self._on_gpus else node.cpus

    def _end_predecessors(self, sweep_id: str) -> None:
        """A paused driver of this sweep still has its workers, and they hold the devices."""
        self._has_ended_predecessors = True
        actors: list[Any] = ray.util.list_named_actors(all_namespaces=True)
        for actor in actors:
            if actor["namespace"] == NAMESPACE and actor["name"].startswith(f"{sweep_id}-"):
                with suppress(ValueError, RayActorError):
                    ray.kill(ray.get_actor(**actor))

    def _require_access(self, nodes: list[Node]) -> None:
        with storage_probe() as probe:
            for call in [start_on(node, require_access, probe, self._plan.data, node.name) for node in nodes]:
                try:
                    get_result(call)
                except StorageOutage:
                    raise
                except SweepError as error:
                    raise InputError(str(error)) from None
                except (TaskUnschedulableError, WorkerCrashedError):
                    pass  # the node has just gone


def _run_job(context: WorkerContext, job: Callable[..., Result], case: tuple) -> Result:
    return Worker(context).run(job, *case)
