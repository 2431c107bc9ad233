"""The driver's side of the workers: keeps each one fed from the coordinator."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from medsweep.errors import SweepError
from medsweep.journal.facts import Reported
from medsweep.plan import Plan
from medsweep.search.coordinator import Coordinator
from medsweep.storage.folder import Folder
from medsweep.workers import cluster
from medsweep.workers.actor import Result, Workbench
from medsweep.workers.handle import ActorHandle, Handle, WorkerDied
from medsweep.workers.messages import Assignment, Turn
from medsweep.workers.placement import Placement, place_workers

_POLL_SECONDS = 0.25
_WORKER_DEATHS_PER_TRIAL = 3
_STOP_SECONDS = 20


@dataclass
class _Seat:
    placement: Placement
    handle: Handle
    pending: Any  # the call in flight, or None
    capacity: int = 0  # 0 until the worker is up
    trials: set[str] = field(default_factory=set)
    to_drop: list[str] = field(default_factory=list)


class Pool:
    """Starts Ray only when first needed, so that a finished sweep starts nothing."""

    def __init__(self, plan: Plan, sweep: Folder) -> None:
        self._plan, self._sweep = plan, sweep
        self._seats: list[_Seat] = []
        self._deaths: Counter[str] = Counter()
        self._owns_connection = False

    def start(self) -> str:
        """Says what will train."""
        if not self._seats:
            self._owns_connection = cluster.connect()
            self._seats = [self._new_seat(placement) for placement in place_workers(self._plan)]
        count, device = len(self._seats), self._seats[0].placement.device.type
        if self._plan.workers:
            return f"{count} Ray Train group{'s' * (count > 1)} of {self._plan.workers} × {device}"
        return f"{count} × {device}"

    def train(self, coordinator: Coordinator, on_turn: Callable[[Turn | None], None]) -> None:
        """Run every trial that the coordinator has to its end."""
        if coordinator.queued:
            self.start()
        while coordinator.queued or any(seat.trials for seat in self._seats):
            for seat in self._seats:
                if seat.pending is None:
                    self._feed(seat, coordinator)
            if all(seat.pending is None for seat in self._seats):
                return  # a searcher with nothing more to suggest
            on_turn(self._collect(coordinator))

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """`job(workbench, *arguments)` on the first worker that is up."""
        self.start()
        seat = next((seat for seat in self._seats if seat.capacity), None)
        if seat is None:
            (first,), _ = ray.wait([seat.pending for seat in self._seats])
            seat = next(seat for seat in self._seats if seat.pending == first)
        try:
            return seat.handle.result(seat.handle.call("run", job, *arguments))
        except WorkerDied as error:
            raise SweepError(f"A worker died: {error}\nRun the same command again to go on.") from None

    def close(self) -> None:
        for seat in self._seats:
            seat.handle.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for seat in self._seats:
            seat.handle.wait_until_stopped(max(0, deadline - time.monotonic()))
        if self._owns_connection:
            ray.shutdown()

    def _new_seat(self, placement: Placement) -> _Seat:
        plan = self._plan
        bench = Workbench(plan.recipe, plan.data, plan.objective, self._sweep, placement.device)
        handle: Handle
        if plan.workers:
            from medsweep.workers.train.group import GroupHandle

            handle = GroupHandle(bench, placement, plan.workers)
        else:
            handle = ActorHandle(bench, placement)
        return _Seat(placement, handle, pending=handle.call("capacity"))

    def _fair_share(self, coordinator: Coordinator) -> int:
        """Near the end, and in confirmation, a full pack on one worker would leave the others idle."""
        return math.ceil((coordinator.queued + sum(len(seat.trials) for seat in self._seats)) / len(self._seats))

    def _feed(self, seat: _Seat, coordinator: Coordinator) -> None:
        admit = []
        room = min(seat.capacity, self._fair_share(coordinator))
        while len(seat.trials) < room and (trial := coordinator.take()):
            admit.append(Assignment.of(trial, self._plan.budget.rungs))
            seat.trials.add(trial.id)
        if seat.trials:
            seat.pending, seat.to_drop = seat.handle.call("advance", admit, seat.to_drop), []

    def _collect(self, coordinator: Coordinator) -> Turn | None:
        busy = {seat.pending: seat for seat in self._seats if seat.pending is not None}
        done, _ = ray.wait(list(busy), timeout=_POLL_SECONDS)
        if not done:
            return None
        seat = busy[done[0]]
        seat.pending = None
        try:
            answer = seat.handle.result(done[0])
        except WorkerDied as error:
            self._replace(seat, coordinator, error)
            return None
        if not seat.capacity:
            seat.capacity = self._plan.pack or answer
            return None
        for report in answer.reports:
            self._obey(seat, coordinator.judge(report), coordinator)
        return answer

    def _obey(self, seat: _Seat, verdict: Reported, coordinator: Coordinator) -> None:
        # A trial that has just checkpointed can move to an idle worker for nothing.
        should_move = (
            verdict.state == "running"
            and len(seat.trials) > self._fair_share(coordinator)
            and any(other.capacity and not other.trials for other in self._seats)
        )
        if verdict.state != "running" or should_move:
            seat.trials.discard(verdict.trial)
            seat.to_drop.append(verdict.trial)
        if should_move:
            coordinator.put_back(verdict.trial)

    def _replace(self, seat: _Seat, coordinator: Coordinator, error: Exception) -> None:
        if not seat.capacity:
            raise SweepError(f"A worker could not start: {error}")
        for trial in sorted(seat.trials, reverse=True):
            self._deaths[trial] += 1
            if self._deaths[trial] < _WORKER_DEATHS_PER_TRIAL:
                coordinator.put_back(trial)
            else:
                coordinator.fail(trial, f"Its worker died {self._deaths[trial]} times, last with: {error}")
        seat.handle.stop()
        self._seats[self._seats.index(seat)] = self._new_seat(seat.placement)
