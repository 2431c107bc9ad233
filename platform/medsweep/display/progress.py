"""The driver's line of progress, with its pace and the time left."""

import time
from datetime import timedelta
from itertools import pairwise

from medsweep.display.live import LiveView
from medsweep.display.results import tally
from medsweep.journal.state import SweepState
from medsweep.lease.base import Progress
from medsweep.plan import Plan
from medsweep.search.budget import REDUCTION_FACTOR, Budget
from medsweep.workers.crew import Crew
from medsweep.workers.messages import Turn

_REFRESH_SECONDS = 0.5


class ProgressDisplay:
    """Also keeps `published` up to date, for `medsweep status`."""

    def __init__(self, stage: str, plan: Plan, state: SweepState, crew: Crew, published: Progress) -> None:
        self._stage, self._plan, self._state, self._crew, self._published = stage, plan, state, crew, published
        self._view = LiveView()
        self._steps: dict[str, int] = {}
        self._first_turn: float | None = None
        self._steps_since = 0
        self._refreshed = time.monotonic()

    def __enter__(self) -> "ProgressDisplay":
        self._view.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._view.show(self._line(), self._state)
        self._view.__exit__()

    def update(self, turn: Turn | None) -> None:
        now = time.monotonic()
        if turn:
            self._steps |= turn.steps
            self._steps_since += turn.trial_steps if self._first_turn else 0
            self._first_turn = self._first_turn or now  # start-up is no part of the pace
        if now - self._refreshed > _REFRESH_SECONDS:
            self._refreshed = now
            self._steps = {t: step for t, step in self._steps.items() if self._state.trials[t].state == "running"}
            self._published.update(line=self._line(), steps=dict(self._steps))
            if self._view.is_due():
                self._view.show(self._published["line"], self._state)

    def _line(self) -> str:
        state = self._state
        if self._stage == "Searching":
            trials, total = state.search_trials, max(self._plan.budget.trials, len(state.search_trials))
        else:
            trials = [trial for seeds in state.confirmations.values() for trial in seeds]
            total = len(trials)
        line = f"{self._stage} {total} trial{'s' * (total != 1)}: {tally(trials)}"
        workers = sum(bool(seat.capacity) for seat in self._crew.seats)
        if not workers:
            return f"{line}; waiting for a worker"
        line += f"; {workers} worker{'s' * (workers > 1)}"

        left = steps_left(state, self._plan.budget, self._steps, self._plan.recipe.paper is not None)
        if left and self._first_turn and self._steps_since:
            pace = self._steps_since / (time.monotonic() - self._first_turn)
            speed = f"{pace:,.0f}" if pace >= 10 else f"{pace:.2g}"
            line += f", {speed} trial-steps/s, about {timedelta(seconds=round(left / pace))} of training left"
        return line


def steps_left(state: SweepState, budget: Budget, live_steps: dict[str, int], has_paper: bool) -> float:
    """The expected number, if ASHA keeps a third of the trials at each rung."""

    def expected_from(step: int) -> float:
        stops = [step, *(rung for rung in budget.rungs if rung > step)]
        return sum((end - start) / REDUCTION_FACTOR**passed for passed, (start, end) in enumerate(pairwise(stops)))

    left = max(0, budget.trials - len(state.search_trials)) * expected_from(0)
    for trial in state.trials.values():
        if trial.state == "running":
            step = max(trial.step, live_steps.get(trial.id, 0))
            left += budget.steps - step if trial.drawn.candidate else expected_from(step)
    if not state.confirmations:
        left += (min(budget.finalists, budget.trials) + has_paper) * budget.seeds * budget.steps
    return left
