from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from medsweep.driver.reuse import StoredTrials
from medsweep.driver.search import Search
from medsweep.errors import NoWinner
from medsweep.journal.facts import (
    Drawn,
    Exhausted,
    Fact,
    OutOfTime,
    Progressed,
    Promoted,
    Pruned,
    Reported,
    Retried,
    WeightsLost,
)
from medsweep.journal.state import TrialRecord
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.redaction import redacted
from medsweep.search.searchers import Finished, NotYet
from medsweep.storage.failures import for_log

_FAILURES_TO_STOP = 8


class Coordinator:
    """Queues the trials that are to train, and journals each report with the search's verdict on it."""

    def __init__(
        self,
        plan: Plan,
        journal: Journal,
        has_room_for: Callable[[int], bool] = lambda steps: True,
        stored: StoredTrials | None = None,
    ) -> None:
        """`has_room_for` says whether there is time for a search trial to take so many more steps."""
        self._plan, self._journal, self._has_room_for, self._stored = plan, journal, has_room_for, stored
        self._trials, self._search = journal.state.trials, Search(plan, journal.state)
        self._failures = 0
        self._any_trained = any(r.state != "failed" for trial in self._trials.values() for r in trial.reports)
        queued_at, self._last_steps = dict[str, int](), dict[str, int]()
        for place, fact in enumerate(journal.history):
            self._search.learn(fact)
            if isinstance(fact, Drawn | Promoted):
                queued_at[fact.trial] = place
            elif isinstance(fact, Progressed):
                self._last_steps = dict(fact.steps)
        for trial in self._trials.values():
            if (plan.options.retry_failed or trial.is_retraining) and trial.state == "failed":
                self._record(Retried(trial.id))
        ran_out = journal.state.out_of_time
        has_had_its_time = ran_out and plan.time_limit and plan.time_limit <= ran_out.limit
        self._target = self._search.drawn if has_had_its_time or journal.state.is_exhausted else plan.budget.trials
        self._waiting = deque(sorted(filter(self._is_running, self._trials), key=queued_at.__getitem__))
        self._release_paused()
        self._waiting = deque(sorted(self._waiting, key=lambda trial: trial not in self._last_steps))

    @property
    def queued(self) -> int:
        return len(self._waiting) + max(0, self._target - self._search.drawn)

    def take(self) -> TrialRecord | None:
        """The next trial for a worker, or None if there is none for now."""
        while True:
            if not self._waiting and self._search.drawn < self._target and not self._is_in_doubt:
                self._draw()
            if not self._waiting:
                return None
            trial = self._trials[self._waiting.popleft()]
            if not (report := self._stored and self._stored.next_report(trial)):
                return trial
            if self.judge([report])[0].state == "running":
                self.put_back(trial.id)

    def lag(self, trial: TrialRecord) -> int:
        """The steps that it had made past its checkpoint when an earlier driver stopped."""
        return max(0, self._last_steps.pop(trial.id, 0) - trial.checkpoint)

    def add(self, drawn: Drawn) -> None:
        self._record(drawn)
        self._waiting.append(drawn.trial)

    def retrain(self, trial: str) -> None:
        self._record(WeightsLost(trial))
        self._waiting.append(trial)

    def put_back(self, trial: str) -> None:
        self._waiting.appendleft(trial)

    def judge(self, reports: Sequence[Reported], steps: Mapping[str, int] | None = None) -> list[TrialRecord]:
        """Record a worker's reports, and give their trials as they now stand. The worker keeps those that are running.

        `steps` are those of all trials on the sweep's only worker.
        """
        if not reports:
            return []
        self._record(*map(self._judged, reports), *([] if steps is None else [Progressed(dict(steps))]))
        self._release_paused(held={report.trial for report in reports})
        self._failures += sum(report.state == "failed" for report in reports)
        self._any_trained |= any(report.state != "failed" for report in reports)
        if self._is_in_doubt and all(trial.state == "failed" for trial in self._trials.values()):
            raise NoWinner(
                f"The first {self._failures} trials all failed, so the sweep stops. Fix this, and run it again "
                f"with --retry-failed:\n{for_log(reports[-1].error, self._journal.state.created.name)}"
            )
        return [self._trials[report.trial] for report in reports]

    def fail(self, trial: str, error: str) -> None:
        self.judge([Reported(trial, self._trials[trial].step, "failed", error=error)])

    @property
    def can_conclude(self) -> bool:
        """Whether the search has a trial to confirm or, with no confirmation, one that ran to its end."""
        states = ("completed", "running", "paused", "pruned") if self._plan.budget.seeds else ("completed",)
        return any(one.is_ranked and one.state in states and not one.drawn.candidate for one in self._trials.values())

    def end_search(self) -> None:
        """For lack of time, wherever its trials stand. No worker holds any."""
        self._end_for_time()
        for trial in [trial for trial in self._journal.state.search_trials if trial.state == "running"]:
            error = None if trial.scored_at else "--time-limit ended it before its first rung"
            self._record(Reported(trial.id, trial.step, "failed" if error else "pruned", error=error))
        for trial in [trial for trial in self._journal.state.search_trials if trial.state == "paused"]:
            self._record(Pruned(trial.id))
        self._waiting.clear()

    @property
    def _is_in_doubt(self) -> bool:
        """Failures report at once and working trials only at a rung, so draw no more until the rest have reported."""
        return self._failures >= _FAILURES_TO_STOP and not self._any_trained

    def _is_running(self, trial: str) -> bool:
        return self._trials[trial].state == "running"

    def _record(self, *facts: Fact) -> None:
        self._journal.append(*facts)
        for fact in facts:
            self._search.learn(fact)

    def _judged(self, report: Reported) -> Reported:
        report = self._search.judged(replace(report, error=report.error and redacted(report.error)))
        goes_on = report.metrics and report.state == "running" and self._search.has(report.trial)
        return replace(report, state="pruned") if goes_on and self._runs_out_of_time(report.step) else report

    def _release_paused(self, held: Collection[str] = ()) -> None:
        while release := self._search.next_release(has_drawn_all=self._search.drawn >= self._target):
            if isinstance(release, Promoted) and self._runs_out_of_time(self._trials[release.trial].step):
                release = Pruned(release.trial)
            self._record(release)
            if isinstance(release, Promoted) and release.trial not in held:
                self._waiting.append(release.trial)

    def _runs_out_of_time(self, step: int) -> bool:
        """Before its next rung. With no confirmation, the winner must be a trial that ran to its end, so none does."""
        budget = self._plan.budget
        if not budget.seeds or self._has_room_for(next(rung for rung in budget.rungs if rung > step) - step):
            return False
        self._end_for_time()
        return True

    def _end_for_time(self) -> None:
        assert self._plan.time_limit
        self._target, ran_out = self._search.drawn, self._journal.state.out_of_time
        if not ran_out or ran_out.limit < self._plan.time_limit:
            self._record(OutOfTime(self._plan.time_limit))

    def _draw(self) -> None:
        try:
            if self._has_room_for(self._plan.budget.steps):
                self.add(self._search.draw())
            else:
                self._end_for_time()
        except Finished:
            self._target = self._search.drawn
            self._record(Exhausted())
        except NotYet:
            return
        self._release_paused()
