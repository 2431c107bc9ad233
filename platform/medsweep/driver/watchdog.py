"""Finds a worker whose trial has stalled, and ends it."""

import math
import time
from collections.abc import Mapping

from medsweep.activity import Kind
from medsweep.workers.manager import WorkerSlot
from medsweep.workers.stalls import Stall, StallLimit

_LEAST_PAUSE_SECONDS = 10  # longer than a look into a worker takes


class Watchdog:
    """It looks into a worker only once that has been silent for the limit, so a healthy sweep pays nothing."""

    def __init__(self, limit: StallLimit) -> None:
        self._limit, self._idle_before = limit, _idle_seconds()
        self._awake_since, self._shortest_pause = -math.inf, math.inf

    def learn(self, longest: Mapping[Kind, float]) -> None:
        self._notice_a_pause()
        self._limit.learn({kind: seconds for kind, seconds in longest.items() if seconds < self._shortest_pause})

    def end_if_stalled(self, slot: WorkerSlot) -> Stall | None:
        """`slot` has a call in flight."""
        self._notice_a_pause()
        limit, left = self._limit, math.inf
        if time.monotonic() < max(slot.called_at + limit.shortest, slot.next_look):
            return None
        current, seconds, longest = slot.handle.activity()
        self.learn(longest)
        if current:
            seconds = min(seconds, time.monotonic() - self._awake_since)
            left = limit.of(current.kind, longest) - seconds
            if left <= 0 and seconds < limit.first and slot.handle.is_compiling():
                left = limit.first - seconds
            if left <= 0:
                return Stall(current, seconds, slot.handle.kill())
        slot.next_look = time.monotonic() + min(left, limit.shortest)
        return None

    def _notice_a_pause(self) -> None:
        """The driver calls several times a second, unless its job is suspended. Its workers then were too."""
        before, self._idle_before = self._idle_before, _idle_seconds()
        if (pause := self._idle_before - before) > max(_LEAST_PAUSE_SECONDS, self._limit.shortest / 2):
            self._awake_since, self._shortest_pause = time.monotonic(), min(self._shortest_pause, pause)


def _idle_seconds() -> float:
    return time.monotonic() - time.process_time()
