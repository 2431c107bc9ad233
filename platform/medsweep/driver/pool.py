from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from medsweep.console import say
from medsweep.driver.deadline import require_time
from medsweep.driver.pace import Pace
from medsweep.driver.retries import DEATHS_ALONE, RetryPolicy
from medsweep.driver.watchdog import Watchdog
from medsweep.errors import SweepError, TimeLimitReached, WorkerDied
from medsweep.journal.state import TrialRecord
from medsweep.plan.plan import Plan
from medsweep.signals import interrupted_at
from medsweep.workers.backend import Call
from medsweep.workers.devices import Placement
from medsweep.workers.manager import WorkerManager, WorkerSlot
from medsweep.workers.messages import StepResult, TrialSpec, advance_seconds
from medsweep.workers.stalls import Stall, StallLimit
from medsweep.workers.worker import Result

if TYPE_CHECKING:  # workers import the stages that use a pool, and need no Ray Tune
    from medsweep.driver.coordinator import Coordinator

Listener = Callable[[list[StepResult]], None]

_POLL_SECONDS = 0.25
_START_SECONDS = 1800  # for a device to be free, and its worker to import
_MISSING_MODULE = "\nEvery node needs that module. Install it there, or keep it in a Ray job's own folder."


class Pool:
    """Keeps the workers fed with the coordinator's trials, and runs single jobs on them. It starts none unasked."""

    def __init__(self, plan: Plan, workers: WorkerManager, check_still_driving: Callable[[], None], end: float) -> None:
        """From the time `end` on, whatever it waits for raises TimeLimitReached."""
        self._plan, self.workers, self._check_still_driving = plan, workers, check_still_driving
        self._retries, self._end, self._failed_starts = RetryPolicy(), end, 0
        self._watchdog = Watchdog(StallLimit(plan.stall_limit, plan.time_limit))

    def train(
        self, coordinator: Coordinator, pace: Pace, listeners: Sequence[Listener], until: Callable[[], float]
    ) -> None:
        """Run every trial that the coordinator has to its end. At the time `until()`, raises TimeLimitReached."""
        try:
            self._train(coordinator, pace, listeners, lambda: min(until(), self._end))
        except TimeLimitReached:
            for slot in [slot for slot in self.workers.slots if slot.trials]:
                if time.monotonic() < self._end:  # the sweep goes on, and needs the device
                    slot.handle.kill()
                self.workers.stop(slot)
            raise

    def _train(
        self, coordinator: Coordinator, pace: Pace, listeners: Sequence[Listener], until: Callable[[], float]
    ) -> None:
        slots = self.workers.slots
        while trials := self._unfinished(coordinator):
            self._check_still_driving()
            require_time(until())
            self.workers.resize(trials)
            if free := [slot for slot in slots if slot.pending is None]:
                share = self._fair_share(coordinator)
                for slot in free:
                    self._feed(slot, share, coordinator)
            if slots and all(slot.pending is None for slot in slots):
                return  # a searcher with nothing more to suggest
            answering = self._answering()
            on_workers = sum(len(slot.trials) for slot in slots)
            results = [result for slot in answering if (result := self._collect(slot, coordinator, until()))]
            for slot in [slot for slot in slots if slot.pending is not None]:
                if stall := self._watchdog.end_if_stalled(slot):
                    self._blame(slot, stall, coordinator)
            for result in results:
                pace.record(result.trial_steps, on_workers)
            for listener in listeners:
                listener(results)

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """`job(context, *arguments)` on a worker, and on another if that one dies. Raises Stall."""
        deaths = 0
        while True:
            self._check_still_driving()
            require_time(self._end)
            self.workers.resize(1)
            slot = next((slot for slot in self.workers.slots if slot.capacity), None)
            if slot is None:
                for starting in self._answering():
                    self._finish_start(starting)
                continue
            try:
                return self._awaited(slot, slot.call("run", job, *arguments))
            except WorkerDied as error:
                self.workers.stop(slot)
                if (deaths := deaths + 1) >= DEATHS_ALONE:
                    raise SweepError(f"{deaths} workers died, the last with: {error}") from None

    def run_aside(self, job: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Starts a job on an actor that `run` does not need. Gives what waits for it, or runs it if none was spare."""
        ready = [slot for slot in self.workers.slots if slot.capacity]
        if self._plan.workers or len(ready) < 2:
            return partial(self.run, job, *arguments)
        slot = ready[-1]
        call, slot.has_side_job = slot.call("run", job, *arguments), True

        def result() -> Result:
            with suppress(WorkerDied):
                outcome = self._awaited(slot, call)
                slot.has_side_job = False
                return outcome
            if slot in self.workers.slots:
                self.workers.stop(slot)
            return self.run(job, *arguments)

        return result

    def map(
        self, job: Callable[..., Result], cases: Sequence[tuple], on_poll: Callable[[], None]
    ) -> Iterator[tuple[int, Result]]:
        """Long jobs that need only a CPU core each. The workers stop first, since a GPU would sit idle through them."""
        self.workers.stop_all()
        results = self.workers.backend.map(self.workers.context(Placement(cpus=1)), job, cases, on_poll)
        for _ in cases:
            require_time(self._end)
            with interrupted_at(self._end):
                result = next(results)
            yield result

    def _awaited(self, slot: WorkerSlot, call: Call) -> Any:
        while not self.workers.backend.wait([call], _POLL_SECONDS):
            require_time(self._end)
            if stall := self._watchdog.end_if_stalled(slot):
                self.workers.stop(slot)
                say("A worker has stalled. If it is only slow, give --stall-limit.")
                raise stall
        with interrupted_at(self._end):  # in this process, the call runs only now
            return slot.handle.result(call)

    def _unfinished(self, coordinator: Coordinator) -> int:
        return coordinator.queued + sum(len(slot.trials) for slot in self.workers.slots)

    def _fair_share(self, coordinator: Coordinator) -> int:
        """Near the end, and in confirmation, a full pack on one worker would leave the others idle."""
        return math.ceil(self._unfinished(coordinator) / sum(bool(slot.capacity) for slot in self.workers.slots))

    def _feed(self, slot: WorkerSlot, share: int, coordinator: Coordinator) -> None:
        admit, limit = [], self._retries.limit(slot.trials)
        while len(slot.trials) < min(slot.capacity, share) and (trial := coordinator.take()):
            if len(slot.trials) >= (limit := min(limit, self._retries.limit([trial.id]))):
                coordinator.put_back(trial.id)
                break
            admit.append(TrialSpec.of(trial, self._plan.budget.rungs, coordinator.lag(trial)))
            slot.trials.add(trial.id)
        if slot.trials:
            seconds = advance_seconds(len(self.workers.slots))
            slot.pending, slot.to_drop = slot.call("advance", admit, slot.to_drop, seconds), []

    def _answering(self) -> list[WorkerSlot]:
        """All that have answered. A round looks at every slot, so a round for each answer would not scale."""
        self._end_overdue_starts()
        busy = {slot.pending: slot for slot in self.workers.slots if slot.pending is not None}
        if not busy:
            time.sleep(_POLL_SECONDS)  # the cluster has no node for us just now
            return []
        return [busy[call] for call in self.workers.backend.wait(list(busy), _POLL_SECONDS)]

    def _end_overdue_starts(self) -> None:
        overdue = time.monotonic() - _START_SECONDS
        for slot in [slot for slot in self.workers.slots if not slot.capacity and slot.called_at < overdue]:
            say(f"A worker has not started in {_START_SECONDS // 60} minutes, so the sweep asks for another.")
            slot.handle.kill()
            self.workers.stop(slot)

    def _finish_start(self, slot: WorkerSlot) -> None:
        try:
            suits_the_device = slot.handle.result(slot.pending)
        except WorkerDied as error:
            self.workers.stop(slot)
            self._failed_starts += 1
            if self._failed_starts >= DEATHS_ALONE + len(self.workers.slots):  # one lost node may take several
                cause = f"{error}{_MISSING_MODULE * ('ModuleNotFoundError' in str(error))}"
                if not any(other.capacity for other in self.workers.slots):
                    raise SweepError(f"Workers cannot start: {cause}") from None
                if self._failed_starts.bit_count() == 1:  # ever more rarely
                    say(f"A worker cannot start, so the sweep goes on with the others: {cause}")
        else:
            slot.capacity, slot.pending, self._failed_starts = self._plan.options.pack or suits_the_device, None, 0

    def _collect(self, slot: WorkerSlot, coordinator: Coordinator, until: float) -> StepResult | None:
        if not slot.capacity:
            self._finish_start(slot)
            return None
        call, slot.pending = slot.pending, None
        try:
            with interrupted_at(until, patient_until=self._end):
                result: StepResult = slot.handle.result(call)
        except WorkerDied as error:
            self.workers.stop(slot)
            given_up = self._retries.died_together(slot.trials)
            self._take_back(slot, slot.trials - set(given_up), coordinator)
            for trial in given_up:
                coordinator.fail(trial, f"Its worker died {DEATHS_ALONE} times, last with: {error}")
            return None
        self._watchdog.learn(result.longest)
        slot.capacity = self._plan.options.pack or result.capacity or slot.capacity
        for trial in reversed(result.declined):
            self._take_back(slot, [trial], coordinator)
        for suspects in result.suspects:
            self._retries.raised_together(suspects)
            self._take_back(slot, suspects, coordinator)
        for judged in coordinator.judge(result.reports, result.steps if len(self.workers.slots) == 1 else None):
            self._apply_verdict(slot, judged, coordinator)
        return result

    def _blame(self, slot: WorkerSlot, stall: Stall, coordinator: Coordinator) -> None:
        self.workers.stop(slot)
        suspects = stall.activity.trials
        if len(suspects) == 1:
            say(f"{stall}\nIt fails, and the sweep goes on. If it is only slow, give --stall-limit and --retry-failed.")
            self._take_back(slot, slot.trials - {*suspects}, coordinator)
            coordinator.fail(suspects[0], str(stall))
        else:
            say(f"{stall}\nThey go on in smaller packs, until the one at fault is alone.")
            self._retries.raised_together(suspects)
            self._take_back(slot, slot.trials, coordinator)

    def _apply_verdict(self, slot: WorkerSlot, trial: TrialRecord, coordinator: Coordinator) -> None:
        self._retries.checkpointed(trial.id)
        # A trial that has just checkpointed can move to an idle worker for nothing.
        should_move = (
            trial.state == "running"
            and len(slot.trials) > 1 + coordinator.queued // len(self.workers.slots)  # spares the sums below
            and len(slot.trials) > self._fair_share(coordinator)
            and any(other.capacity and not other.trials for other in self.workers.slots)
        )
        if trial.state != "running" or should_move:
            slot.trials.discard(trial.id)
            slot.to_drop.append(trial.id)
        if should_move:
            coordinator.put_back(trial.id)

    def _take_back(self, slot: WorkerSlot, trials: Collection[str], coordinator: Coordinator) -> None:
        for trial in sorted(trials, reverse=True):
            slot.trials.discard(trial)
            coordinator.put_back(trial)
