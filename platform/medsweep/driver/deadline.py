"""`--time-limit`: the search ends early enough to confirm, test and register."""

import math
import time

from medsweep.driver.pace import Pace
from medsweep.plan.options import RESERVE_SECONDS
from medsweep.plan.plan import Plan

_RESERVE_SHARE = 0.05  # of the limit, on top of RESERVE_SECONDS
_SHARE_TO_WATCH = 0.05  # the first steps load data and compile, and say little of the pace


class Deadline:
    """Tells from the measured pace whether the search has time to go on."""

    def __init__(self, plan: Plan, pace: Pace, started: float) -> None:
        self._plan, self._pace, self._started = plan, pace, started

    def has_room_for(self, steps: int) -> bool:
        """Whether a search trial can take so many more steps, with the confirmation still to follow."""
        limit, pace = self._plan.time_limit, self._pace
        if not limit or not pace.trial_steps_a_second or pace.seconds_watched < _SHARE_TO_WATCH * limit:
            return True
        # A few trials cannot use the whole pace: each goes only as fast as one among many does now.
        step_seconds = pace.most_at_once / pace.trial_steps_a_second
        confirming_steps = math.ceil(self._plan.confirming_trials / pace.most_at_once) * self._plan.budget.steps
        readout = self._plan.recipe.readout
        reserve = RESERVE_SECONDS + _RESERVE_SHARE * limit + (readout.seconds(self._plan.data) if readout else 0)
        return time.monotonic() - self._started + (steps + confirming_steps) * step_seconds + reserve < limit
