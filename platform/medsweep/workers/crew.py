"""Which workers exist. They follow the queue and the cluster, and those of a replaced driver are ended."""

import time
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError, TaskUnschedulableError, WorkerCrashedError

from medsweep import settings
from medsweep.plan import Plan
from medsweep.storage.folder import Folder
from medsweep.storage.layout import storage_probe
from medsweep.workers import cluster
from medsweep.workers.actor import Workbench, is_for_the_user
from medsweep.workers.handle import NAMESPACE, ActorHandle, Handle
from medsweep.workers.nodes import Node, live_nodes, possible_nodes, start_on, wait_for_a_first_node
from medsweep.workers.placement import Placement, place_workers, require_room, uses_gpus
from medsweep.workers.sight import require_sight
from medsweep_datasets import InputError

# Long enough to bridge the gap between searching and confirming, since a new worker takes time to warm up.
IDLE_SECONDS = 20.0
_SURVEY_SECONDS = 2.0
_STOP_SECONDS = 10


@dataclass(eq=False)
class Seat:
    placement: Placement
    handle: Handle
    pending: Any  # the call in flight, or None
    capacity: int = 0  # 0 until the worker is up
    trials: set[str] = field(default_factory=set)
    to_drop: list[str] = field(default_factory=list)
    is_on_errand: bool = False
    last_busy: float = field(default_factory=time.monotonic)


class Crew:
    def __init__(self, plan: Plan, sweep: Folder) -> None:
        self._plan, self._sweep = plan, sweep
        self.seats: list[Seat] = []
        self.sweep_id = ""
        self._dismissed: list[Handle] = []
        self._is_connected = self._owns_connection = self._has_ended_predecessors = False
        self._surveyed = 0.0

    def connect(self) -> None:
        """Refuses a cluster that can never hold a trial, or that does not share the storage and the data."""
        if self._is_connected:
            return
        self._owns_connection, self._is_connected = cluster.connect(), True
        wait_for_a_first_node(with_gpu=self._plan.device == "cuda")
        live = live_nodes()
        possible = possible_nodes()
        self._on_gpus = uses_gpus(self._plan.device, [*live, *possible])
        require_room(self._plan, max(possible, live, key=self._slots), self._on_gpus)
        if len(live) > 1:
            self._require_sight([node for node in live if (node.gpus if self._on_gpus else node.cpus)])

    def hire_ahead(self) -> None:
        """Lets a private cluster's actors import while the driver is busy. They must find the sweep's folder."""
        if self._owns_connection and self._is_private and not self._plan.workers and self._sweep.exists():
            self.resize(self._plan.budget.trials)

    def describe(self) -> str:
        self._survey()
        count, device = max(len(self._live), len(self._possible)), "gpu" if self._on_gpus else "cpu"
        most = "up to " * (len(self._possible) > len(self._live))
        if self._plan.workers:
            return f"{most}{count} Ray Train group{'s' * (count > 1)} of {self._plan.workers} × {device}"
        return f"{most}{count} × {device}"

    def resize(self, trials: int) -> None:
        """For so many trials that are queued or running. A worker that no node can hold yet asks for a node."""
        self._survey()
        capacity = max((seat.capacity for seat in self.seats), default=0) or self._capacity_before_any_worker(trials)
        # Devices that are up share the trials. New nodes are asked for only as packs fill.
        wanted = max(self._live[:trials], self._possible[: -(-trials // capacity)], key=len)
        spare = Counter(wanted) - Counter(seat.placement for seat in self.seats)
        for placement in list(spare.elements())[: max(0, len(wanted) - len(self.seats))]:
            self._hire(placement)

        now = time.monotonic()
        for seat in sorted(self.seats, key=lambda seat: seat.capacity):
            seat.last_busy = now if seat.trials or seat.is_on_errand else seat.last_busy
            is_idle = not seat.trials and now - seat.last_busy > IDLE_SECONDS
            if is_idle and len(self.seats) > max(1, len(wanted)) and not self._is_private:
                self.dismiss(seat)

    def dismiss(self, seat: Seat) -> None:
        seat.handle.stop()
        self.seats.remove(seat)
        self._dismissed.append(seat.handle)
        self._surveyed = 0  # its node may be gone

    def dismiss_all(self) -> None:
        for seat in list(self.seats):
            self.dismiss(seat)

    def workbench(self, placement: Placement) -> Workbench:
        plan = self._plan
        return Workbench(plan.recipe, plan.data, plan.objective, self._sweep, plan.device, placement)

    def close(self) -> None:
        self.dismiss_all()
        deadline = time.monotonic() + _STOP_SECONDS
        for handle in self._dismissed:
            handle.wait_until_stopped(max(0, deadline - time.monotonic()))
        if self._owns_connection:
            ray.shutdown()

    @property
    def _is_private(self) -> bool:
        return not settings.ray_address()

    def _slots(self, nodes: list[Node]) -> int:
        return sum(node.gpus if self._on_gpus else node.cpus for node in nodes)

    def _capacity_before_any_worker(self, trials: int) -> int:
        plan = self._plan
        return plan.pack or (max(1, trials) if plan.recipe.packing and not plan.workers else 1)

    def _survey(self) -> None:
        self.connect()
        if time.monotonic() - self._surveyed > _SURVEY_SECONDS:
            self._live, self._possible = (
                place_workers(self._plan, nodes, self._on_gpus) for nodes in (live_nodes(), possible_nodes())
            )
            self._surveyed = time.monotonic()

    def _hire(self, placement: Placement) -> None:
        if not self._has_ended_predecessors:
            self._end_predecessors()
        plan, name, bench = self._plan, f"{self.sweep_id}-{uuid.uuid4().hex}", self.workbench(placement)
        handle: Handle
        if plan.workers:
            from medsweep.workers.train.group import GroupHandle

            handle = GroupHandle(name, bench, plan.workers)
        else:
            handle = ActorHandle(name, bench)
        self.seats.append(Seat(placement, handle, pending=handle.call("start")))

    def _end_predecessors(self) -> None:
        """A paused driver of this sweep still has its workers, and they hold the devices."""
        self._has_ended_predecessors = True
        actors: list[Any] = ray.util.list_named_actors(all_namespaces=True)
        for actor in actors:
            if actor["namespace"] == NAMESPACE and actor["name"].startswith(f"{self.sweep_id}-"):
                with suppress(ValueError, RayActorError):
                    ray.kill(ray.get_actor(**actor))

    def _require_sight(self, nodes: list[Node]) -> None:
        with storage_probe() as probe:
            for look in [start_on(node, require_sight, node.name, probe, self._plan.data) for node in nodes]:
                try:
                    ray.get(look)
                except RayTaskError as error:
                    if is_for_the_user(error.cause):
                        raise InputError(str(error.cause)) from None
                    raise
                except (TaskUnschedulableError, WorkerCrashedError):
                    pass  # the node has just gone
