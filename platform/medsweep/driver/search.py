"""The search's searcher and scheduler, which know only what the journal's facts tell them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from medsweep.journal.facts import Drawn, Fact, Promoted, Pruned, Reported, Retried
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.plan.plan import Plan
from medsweep.search.drawing import Drawer
from medsweep.search.forecast import Forecast
from medsweep.search.history import Evidence, History, Result, Suggestion
from medsweep.search.schedulers import Scheduler, new_scheduler
from medsweep.search.searchers import new_searcher
from medsweep.space.configs import Values
from medsweep.space.description import describe
from medsweep.space.seeds import search_seed
from medsweep_datasets import InputError


class Search:
    """Says what to draw, and which trials go on. It writes nothing: `learn` gives it each fact, new or replayed."""

    def __init__(self, plan: Plan, state: SweepState) -> None:
        self._plan, self._state, self._rungs = plan, state, plan.budget.rungs
        self._history = History([Evidence(lesson.configs, lesson.standings) for lesson in state.lessons])
        searcher = new_searcher(plan.search, plan.space, plan.goal, self._history, plan.draws_seed, plan.validated)
        self._drawer = Drawer(plan.space, searcher, plan.validated, plan.draws_seed)
        self._scheduler, self._forecast = self._new_scheduler(), Forecast(plan.goal)
        self._scheduled: list[Reported | Promoted | Pruned] = []  # all that the scheduler has been told
        self._winners = [*earlier_winners(plan, state)]
        self._completed: set[str] = set()  # one that trains again for its weights is not judged again
        self._running: dict[str, int] = {}  # with the step of its last report
        self._paused: dict[str, int] = {}
        self.drawn = 0

    def draw(self) -> Drawn:
        """Raises `NotYet` or `Finished`."""
        trial, seed = f"t{self.drawn:04d}", self._plan.seed
        for sweep, config in self._winners:
            if self._drawer.is_new(config):
                return Drawn(trial, config, search_seed(seed, config), winner_of=sweep)
        draw = self._drawer.draw(self.drawn)
        drawn = Drawn(trial, draw.config, search_seed(seed, draw.config), invalid=len(self._drawer.refusals))
        return (
            drawn if isinstance(self._plan.search, str) else replace(drawn, draw=draw.proposal, rejected=draw.rejected)
        )

    def judged(self, report: Reported) -> Reported:
        """With the scheduler's verdict. An earlier sweep's winner is the one to beat, so it trains to the end."""
        if not (self.has(report.trial) and report.metrics and report.state == "running"):
            return report
        if self._state.trials[report.trial].drawn.winner_of:
            return report
        merit = self._plan.goal.merit(self._forecast.at_the_end(report.step, report.metrics))
        return replace(report, state=self._scheduler.judge(report.trial, report.step, merit))

    def next_release(self, has_drawn_all: bool) -> Promoted | Pruned | None:
        """What is to become of a paused trial now, if anything."""
        if not self._paused:
            return None
        closed_through = 0
        if has_drawn_all:
            slowest = min(self._running.values(), default=self._rungs[-1])
            closed_through = max((rung for rung in self._rungs if rung <= slowest), default=0)
        if trial := self._scheduler.promotion(closed_through):
            return Promoted(trial)
        is_over = has_drawn_all and not self._running
        return next(map(Pruned, self._paused if is_over else self._scheduler.surplus()), None)

    def has(self, trial: str) -> bool:
        return self._state.trials[trial].drawn.candidate is None and trial not in self._completed

    def learn(self, fact: Fact) -> None:
        if not (isinstance(fact, Drawn | Reported | Promoted | Pruned | Retried) and self.has(fact.trial)):
            return
        match fact:
            case Drawn():
                self._history.add_draw(fact.config, Suggestion(fact.trial, fact.draw, fact.rejected))
                self._drawer.add(fact.config)
                self._running[fact.trial], self.drawn = 0, self.drawn + 1
            case Reported():
                self._learn_report(_by_current_rules(fact, self._state.trials[fact.trial]))
            case Promoted() | Pruned():
                self._schedule(fact)
                step = self._paused.pop(fact.trial)
                self._running |= {fact.trial: step} if isinstance(fact, Promoted) else {}
            case Retried():
                self._running[fact.trial] = 0

    def _learn_report(self, report: Reported) -> None:
        trial, step, state = report.trial, report.step, report.state
        self._running.pop(trial, None)
        if state in ("running", "paused"):
            (self._running if state == "running" else self._paused)[trial] = step
        elif state == "completed":
            self._completed.add(trial)
        if state in ("diverged", "failed"):
            self._history.add_result(Result(trial, step))
        elif report.metrics:
            goal, expected = self._plan.goal, self._forecast.at_the_end(step, report.metrics)
            result = Result(trial, step, goal.merit(expected), report.metrics, is_within=goal.is_met(expected))
            self._history.add_result(
                replace(result, is_last=state in ("pruned", "completed"), is_pruned=state == "pruned")
            )
        self._schedule(report)
        if self._forecast.add(trial, step, report.metrics, state == "completed"):
            facts, self._scheduled, self._scheduler = self._scheduled, [], self._new_scheduler()
            for fact in facts:
                self._schedule(fact)

    def _new_scheduler(self) -> Scheduler:
        return new_scheduler(self._plan.scheduler, self._rungs, self._plan.budget.finalists)

    def _schedule(self, fact: Reported | Promoted | Pruned) -> None:
        self._scheduled.append(fact)
        if not isinstance(fact, Reported):
            self._scheduler.on_release(fact.trial, isinstance(fact, Promoted))
        elif fact.state == "diverged" or fact.state == "failed":
            self._scheduler.on_failure(fact.trial)
        elif fact.metrics and fact.state != "completed":
            merit = self._plan.goal.merit(self._forecast.at_the_end(fact.step, fact.metrics))
            self._scheduler.on_verdict(fact.trial, fact.step, merit, fact.state)


def earlier_winners(plan: Plan, state: SweepState) -> Iterator[tuple[str, Values]]:
    """By their sweep's name, those that this space allows, with its own fixed settings."""
    for lesson in state.lessons:
        if (settings := plan.space.values_like(lesson.winner)) is not None:
            with suppress(InputError):
                yield lesson.sweep, plan.validated(describe(settings))


def _by_current_rules(report: Reported, trial: TrialRecord) -> Reported:
    """A score by an earlier release's rules teaches nothing. A completed trial's new one takes its place."""
    if not trial.outdated_reports or (report.metrics and report not in trial.reports[: trial.outdated_reports]):
        return report
    is_rescored = report.state == trial.state == "completed"
    return replace(report, metrics=trial.reports[-1].metrics if is_rescored else {})
