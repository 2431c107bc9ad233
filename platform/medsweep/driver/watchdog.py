"""Finds a worker whose trial has stalled, and ends it."""

import time

from medsweep.plan.plan import Plan
from medsweep.workers.manager import WorkerSlot
from medsweep.workers.stalls import Stall, StallLimit


class Watchdog:
    """It looks into a worker only once that has been silent for the limit, so a healthy sweep pays nothing."""

    def __init__(self, plan: Plan) -> None:
        self.limit = StallLimit(plan.stall_limit, plan.time_limit)

    def end_if_stalled(self, slot: WorkerSlot) -> Stall | None:
        """`slot` has a call in flight."""
        if time.monotonic() < max(slot.called_at + self.limit.shortest, slot.next_look):
            return None
        current, seconds, longest = slot.handle.activity()
        self.limit.learn(longest)
        if current and seconds >= self.limit.of(current.kind):
            return Stall(current, seconds, slot.handle.kill())
        left = self.limit.of(current.kind) - seconds if current else self.limit.shortest
        slot.next_look = time.monotonic() + min(left, self.limit.shortest)  # other workers may soon know the pace
        return None
