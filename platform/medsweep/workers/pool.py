"""The driver's side of the workers: keeps each one fed from the coordinator."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import ray

from medsweep.errors import SweepError
from medsweep.journal.facts import Reported
from medsweep.plan import Plan
from medsweep.search.pace import Pace
from medsweep.workers.actor import Result
from medsweep.workers.crew import Crew, Seat
from medsweep.workers.handle import WorkerDied
from medsweep.workers.messages import Assignment, Turn, turn_seconds
from medsweep.workers.setbacks import DEATHS_ALONE, Setbacks

if TYPE_CHECKING:  # workers import the stages that use a pool, and need no Ray Tune
    from medsweep.search.coordinator import Coordinator

_POLL_SECONDS = 0.25


class Pool:
    """Starts Ray only when first needed, so that a finished sweep starts nothing."""

    def __init__(self, plan: Plan, crew: Crew, check_still_driving: Callable[[], None]) -> None:
        self._plan, self.crew, self._check_still_driving = plan, crew, check_still_driving
        self._setbacks = Setbacks()
        self._failed_starts = 0

    def train(self, coordinator: Coordinator, pace: Pace, on_turns: Callable[[list[Turn]], None]) -> None:
        """Run every trial that the coordinator has to its end."""
        seats = self.crew.seats
        while trials := self._unfinished(coordinator):
            self._check_still_driving()
            self.crew.resize(trials)
            if free := [seat for seat in seats if seat.pending is None]:
                share = self._fair_share(coordinator)
                for seat in free:
                    self._feed(seat, share, coordinator)
            if seats and all(seat.pending is None for seat in seats):
                return  # a searcher with nothing more to suggest
            answering = self._answering()
            on_workers = sum(len(seat.trials) for seat in seats)
            turns = [turn for seat in answering if (turn := self._collect(seat, coordinator))]
            for turn in turns:
                pace.record(turn.trial_steps, on_workers)
            on_turns(turns)

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """`job(workbench, *arguments)` on a worker, and on another if that one dies."""
        deaths = 0
        while True:
            self._check_still_driving()
            self.crew.resize(1)
            seat = next((seat for seat in self.crew.seats if seat.capacity), None)
            if seat is None:
                for starting in self._answering():
                    self._welcome(starting)
                continue
            try:
                return seat.handle.result(seat.handle.call("run", job, *arguments))
            except WorkerDied as error:
                self.crew.dismiss(seat)
                if (deaths := deaths + 1) >= DEATHS_ALONE:
                    raise SweepError(f"{deaths} workers died, the last with: {error}") from None

    def run_aside(self, job: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Starts a job on an actor that `run` does not need. Gives what waits for it, or runs it if none was spare."""
        ready = [seat for seat in self.crew.seats if seat.capacity]
        if self._plan.workers or len(ready) < 2:
            return partial(self.run, job, *arguments)
        seat = ready[-1]
        call, seat.is_on_errand = seat.handle.call("run", job, *arguments), True

        def result() -> Result:
            with suppress(WorkerDied):
                outcome = seat.handle.result(call)
                seat.is_on_errand = False
                return outcome
            if seat in self.crew.seats:
                self.crew.dismiss(seat)
            return self.run(job, *arguments)

        return result

    def _unfinished(self, coordinator: Coordinator) -> int:
        return coordinator.queued + sum(len(seat.trials) for seat in self.crew.seats)

    def _fair_share(self, coordinator: Coordinator) -> int:
        """Near the end, and in confirmation, a full pack on one worker would leave the others idle."""
        return math.ceil(self._unfinished(coordinator) / sum(bool(seat.capacity) for seat in self.crew.seats))

    def _feed(self, seat: Seat, share: int, coordinator: Coordinator) -> None:
        admit, limit = [], self._setbacks.limit(seat.trials)
        while len(seat.trials) < min(seat.capacity, share) and (trial := coordinator.take()):
            if len(seat.trials) >= (limit := min(limit, self._setbacks.limit([trial.id]))):
                coordinator.put_back(trial.id)
                break
            admit.append(Assignment.of(trial, self._plan.budget.rungs))
            seat.trials.add(trial.id)
        if seat.trials:
            seconds = turn_seconds(len(self.crew.seats))
            seat.pending, seat.to_drop = seat.handle.call("advance", admit, seat.to_drop, seconds), []

    def _answering(self) -> list[Seat]:
        """All that have answered. A round looks at every seat, so a round for each answer would not scale."""
        busy = {seat.pending: seat for seat in self.crew.seats if seat.pending is not None}
        if not busy:
            time.sleep(_POLL_SECONDS)  # the cluster has no node for us just now
            return []
        ray.wait(list(busy), timeout=_POLL_SECONDS)
        return [busy[call] for call in ray.wait(list(busy), num_returns=len(busy), timeout=0)[0]]

    def _welcome(self, seat: Seat) -> None:
        try:
            suits_the_device = seat.handle.result(seat.pending)
        except WorkerDied as error:
            self.crew.dismiss(seat)
            self._failed_starts += 1
            if self._failed_starts >= DEATHS_ALONE + len(self.crew.seats):  # one lost node may take several
                raise SweepError(f"Workers cannot start: {error}") from None
        else:
            seat.capacity, seat.pending, self._failed_starts = self._plan.pack or suits_the_device, None, 0

    def _collect(self, seat: Seat, coordinator: Coordinator) -> Turn | None:
        if not seat.capacity:
            self._welcome(seat)
            return None
        call, seat.pending = seat.pending, None
        try:
            turn: Turn = seat.handle.result(call)
        except WorkerDied as error:
            self.crew.dismiss(seat)
            hopeless = self._setbacks.died_together(seat.trials)
            self._take_back(seat, seat.trials - set(hopeless), coordinator)
            for trial in hopeless:
                coordinator.fail(trial, f"Its worker died {DEATHS_ALONE} times, last with: {error}")
            return None
        for suspects in turn.suspects:
            self._setbacks.raised_together(suspects)
            self._take_back(seat, suspects, coordinator)
        for report in turn.reports:
            self._obey(seat, coordinator.judge(report), coordinator)
        return turn

    def _obey(self, seat: Seat, verdict: Reported, coordinator: Coordinator) -> None:
        self._setbacks.checkpointed(verdict.trial)
        # A trial that has just checkpointed can move to an idle worker for nothing.
        should_move = (
            verdict.state == "running"
            and len(seat.trials) > 1 + coordinator.queued // len(self.crew.seats)  # spares the sums below
            and len(seat.trials) > self._fair_share(coordinator)
            and any(other.capacity and not other.trials for other in self.crew.seats)
        )
        if verdict.state != "running" or should_move:
            seat.trials.discard(verdict.trial)
            seat.to_drop.append(verdict.trial)
        if should_move:
            coordinator.put_back(verdict.trial)

    def _take_back(self, seat: Seat, trials: Collection[str], coordinator: Coordinator) -> None:
        for trial in sorted(trials, reverse=True):
            seat.trials.discard(trial)
            coordinator.put_back(trial)
