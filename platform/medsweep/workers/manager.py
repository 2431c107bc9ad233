import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from medsweep.plan.plan import Plan
from medsweep.storage.folder import Folder
from medsweep.workers.backend import Backend, Call, WorkerHandle
from medsweep.workers.devices import Placement
from medsweep.workers.worker import WorkerContext

# Long enough to bridge the gap between searching and confirming, since a new worker takes time to warm up.
IDLE_SECONDS = 20.0
_REFRESH_SECONDS = 2.0


@dataclass(eq=False)
class WorkerSlot:
    """The driver's record of one worker: how many trials it takes, which it holds, and the call in flight."""

    placement: Placement
    handle: WorkerHandle
    pending: Call | None
    capacity: int = 0  # 0 until the worker is up
    trials: set[str] = field(default_factory=set)
    to_drop: list[str] = field(default_factory=list)
    has_side_job: bool = False
    last_busy: float = field(default_factory=time.monotonic)
    called_at: float = field(default_factory=time.monotonic)
    next_look: float = 0  # for a stall in that call

    def call(self, method: str, *arguments: Any) -> Call:
        self.called_at, self.next_look = time.monotonic(), 0
        return self.handle.call(method, *arguments)


class WorkerManager:
    """Starts and stops a sweep's workers on a backend, so that their number follows the queue and the cluster."""

    def __init__(self, plan: Plan, sweep: Folder, backend: Backend) -> None:
        self._plan, self._sweep, self.backend = plan, sweep, backend
        self.slots: list[WorkerSlot] = []
        self.sweep_id = ""
        self._next_refresh = 0.0

    def resize(self, trials: int) -> None:
        """Fit the workers to so many queued or running trials. One that no node can hold yet asks for a node."""
        if time.monotonic() >= self._next_refresh:
            self._live, self._possible = self.backend.placements()
            self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        capacity = max((slot.capacity for slot in self.slots), default=0) or self._capacity_before_any_worker(trials)
        # Devices that are up share the trials. New nodes are asked for only as packs fill.
        wanted = max(self._live[:trials], self._possible[: -(-trials // capacity)], key=len)
        spare = Counter(wanted) - Counter(slot.placement for slot in self.slots)
        for placement in list(spare.elements())[: max(0, len(wanted) - len(self.slots))]:
            handle = self.backend.start(self.sweep_id, self.context(placement))
            self.slots.append(WorkerSlot(placement, handle, pending=handle.call("start")))

        now = time.monotonic()
        for slot in sorted(self.slots, key=lambda slot: slot.capacity):
            slot.last_busy = now if slot.trials or slot.has_side_job else slot.last_busy
            is_idle = not slot.trials and now - slot.last_busy > IDLE_SECONDS
            if is_idle and len(self.slots) > max(1, len(wanted)) and self.backend.is_shared:
                self.stop(slot)

    def stop(self, slot: WorkerSlot) -> None:
        slot.handle.stop()
        self.slots.remove(slot)
        self._next_refresh = 0  # its node may be gone

    def stop_all(self) -> None:
        for slot in list(self.slots):
            self.stop(slot)

    def context(self, placement: Placement) -> WorkerContext:
        plan, options, changed = self._plan, self._plan.options, self._plan.source.changed_globals
        where, script = (self._sweep, options.device, placement), plan.invocation.script_text
        return WorkerContext(
            plan.recipe, plan.data, plan.objective, *where, changed, options.pack, script, plan.may_forgo_gpu
        )

    def close(self) -> None:
        self.stop_all()
        self.backend.close()

    def _capacity_before_any_worker(self, trials: int) -> int:
        plan = self._plan
        return plan.options.pack or (max(1, trials) if plan.recipe.packing and not plan.workers else 1)
