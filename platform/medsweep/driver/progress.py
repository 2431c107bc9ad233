"""The driver's line of progress, with its pace and the time left."""

import time
from datetime import timedelta

from medsweep.driver.live import LiveView
from medsweep.driver.pace import Pace, steps_left
from medsweep.journal.lease import Progress
from medsweep.journal.state import SweepState
from medsweep.plan.plan import Plan
from medsweep.report.rows import tally
from medsweep.workers.manager import WorkerManager
from medsweep.workers.messages import StepResult

_REFRESH_SECONDS = 0.5
_SILENT_SECONDS = 30


class ProgressDisplay(LiveView):
    """Shows a stage's progress, and keeps `published` up to date, for `medsweep status`."""

    def __init__(
        self, stage: str, plan: Plan, state: SweepState, workers: WorkerManager, pace: Pace, published: Progress
    ) -> None:
        super().__init__()
        self.callback(lambda: self.show(self._line(), state))
        self._stage, self._plan, self._state, self._workers, self._published = stage, plan, state, workers, published
        self._steps: dict[str, int] = {}
        self._pace = pace
        self._refreshed = time.monotonic()

    def update(self, results: list[StepResult]) -> None:
        now = time.monotonic()
        for result in results:
            self._steps |= result.steps
        if now - self._refreshed > _REFRESH_SECONDS:
            self._refreshed = now
            self._steps = {t: step for t, step in self._steps.items() if self._state.trials[t].state == "running"}
            self._published.update(line=self._line(), steps=dict(self._steps))
            if self.is_due():
                self.show(self._published["line"], self._state)

    def _line(self) -> str:
        state = self._state
        if self._stage == "Searching":
            trials, total = state.search_trials, max(self._plan.budget.trials, len(state.search_trials))
        else:
            trials = [
                trial
                for seeds in (state.confirmations if self._stage == "Confirming" else state.folds).values()
                for trial in seeds
            ]
            total = len(trials)
        line = f"{self._stage} {total} trial{'s' * (total != 1)}: {tally(trials)}"
        workers = sum(bool(slot.capacity) for slot in self._workers.slots)
        if not workers:
            return f"{line}; waiting for a worker"
        line += f"; {workers} worker{'s' * (workers > 1)}"

        left = steps_left(state, self._plan, self._steps)
        if left and (pace := self._pace.recent):
            speed = f"{pace:,.0f}" if pace >= 10 else f"{pace:.2g}"
            line += f", {speed} trial-steps/s, about {timedelta(seconds=round(left / pace))} of training left"
        if silent := [slot for slot in self._workers.slots if slot.trials and slot.pending is not None]:
            longest = min(silent, key=lambda slot: slot.called_at)
            if (seconds := time.monotonic() - longest.called_at) > _SILENT_SECONDS:
                others = " and its pack" * (len(longest.trials) > 1)
                line += f"; no word from {min(longest.trials)}{others} for {seconds:.0f} s"
        return line
