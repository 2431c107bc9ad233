"""`--time-limit`: the search ends early enough to confirm, test and register, and nothing runs past the limit."""

import math
import time

from medsweep.driver.pace import Pace
from medsweep.errors import TimeLimitReached
from medsweep.plan.options import RESERVE_SECONDS
from medsweep.plan.plan import Plan

_RESERVE_SHARE = 0.05  # of the limit, on top of RESERVE_SECONDS
_SHARE_TO_WATCH = 0.05  # the first steps load data and compile, and say little of the pace
_EXIT_SECONDS = 10  # to end the workers and write the report


class Deadline:
    """Tells from the search's measured pace whether it has time to go on. Times are by the monotonic clock."""

    def __init__(self, plan: Plan, pace: Pace, started: float) -> None:
        self._plan, self.pace, self._started = plan, pace, started
        self.end = started + (plan.time_limit or math.inf) - _EXIT_SECONDS

    def has_room_for(self, steps: int) -> bool:
        """Whether a search trial can take so many more steps, with the confirmation still to follow."""
        if not self._plan.time_limit or not (step_seconds := self._step_seconds):
            return True
        return time.monotonic() + steps * step_seconds + self._needed_after_the_search(1) < self.end + _EXIT_SECONDS

    @property
    def end_of_the_search(self) -> float:
        """For trials that are slower than the pace foretold. They may use up half of the reserve."""
        return self.end + _EXIT_SECONDS - self._needed_after_the_search(0.5) if self._plan.time_limit else math.inf

    @property
    def _step_seconds(self) -> float:
        """0 until it is known. A few trials cannot use the whole pace: each goes only as fast as one among many."""
        pace = self.pace
        is_known = pace.overall and pace.seconds_watched >= _SHARE_TO_WATCH * (self._plan.time_limit or 0)
        return pace.most_at_once / pace.overall if is_known else 0

    def _needed_after_the_search(self, share_of_reserve: float) -> float:
        plan, readout = self._plan, self._plan.recipe.readout
        waves = math.ceil(plan.confirming_trials / max(1, self.pace.most_at_once))
        reserve = share_of_reserve * (RESERVE_SECONDS + _RESERVE_SHARE * (plan.time_limit or 0))
        return waves * plan.budget.steps * self._step_seconds + reserve + (readout.seconds(plan.data) if readout else 0)


def require_time(until: float) -> None:
    if time.monotonic() >= until:
        raise TimeLimitReached
