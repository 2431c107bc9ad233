"""How much training is left, and how fast it goes."""

import time
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from medsweep.journal.state import SweepState
from medsweep.plan.plan import Plan
from medsweep.space.budget import REDUCTION_FACTOR

_LEAST_SECONDS = 60


class Pace:
    """Trial-steps a second of all workers together, from the end of their first result: start-up is no part of it."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._totals = deque[tuple[float, int]]()  # of trial-steps, each with its time
        self.most_at_once = 0

    def record(self, trial_steps: int, trials_on_workers: int) -> None:
        now, totals = time.monotonic(), self._totals
        totals.append((now, totals[-1][1] + trial_steps if totals else 0))
        self._since = self._since or now
        while len(totals) > 2 and now - totals[1][0] > max(_LEAST_SECONDS, self.seconds_watched / 4):
            totals.popleft()
        self.most_at_once = max(self.most_at_once, trials_on_workers)

    @property
    def seconds_watched(self) -> float:
        return time.monotonic() - self._since if self._since else 0

    @property
    def overall(self) -> float:
        """0 until it is known. One long score or a short outage hardly moves it."""
        steps = self._totals[-1][1] if self._totals else 0
        return steps and steps / self.seconds_watched

    @property
    def recent(self) -> float:
        """Over the last quarter of the time, or the last minute, so that it follows a machine that has become busy."""
        steps = self._totals[-1][1] - self._totals[0][1] if self._totals else 0
        return steps and steps / (time.monotonic() - self._totals[0][0])


def expected_steps(rungs: Sequence[int], step: int = 0) -> float:
    """That a search trial at this step has left, if ASHA keeps a third of the trials at each rung."""
    stops = [step, *(rung for rung in rungs if rung > step)]
    return sum((end - start) / REDUCTION_FACTOR**passed for passed, (start, end) in enumerate(pairwise(stops)))


def steps_left(state: SweepState, plan: Plan, live_steps: dict[str, int]) -> float:
    budget = plan.budget
    undrawn = 0 if state.out_of_time else max(0, budget.trials - len(state.search_trials))
    left = undrawn * expected_steps(budget.rungs)
    for trial in state.trials.values():
        if trial.state == "running":
            step = max(trial.step, live_steps.get(trial.id, 0))
            left += budget.steps - step if trial.drawn.candidate else expected_steps(budget.rungs, step)
    return left if state.confirmations or state.folds else left + plan.confirming_trials * budget.steps
