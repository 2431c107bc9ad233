"""How long a trial may make no progress, and what is said of one that does not."""

import sys
import threading
import traceback
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from traceback import FrameSummary

from medsweep import activity
from medsweep.activity import Activity, Kind
from medsweep.console import say
from medsweep.errors import SweepError

LEAST_SECONDS = 120.0
FIRST_SECONDS = 1800.0  # for a compiler, and a worker's first start, step or score, which may read all the data
TIMES_THE_LONGEST = 10
WORKERS_CODE = "medsweep/workers/"

Stack = Sequence[FrameSummary]  # with the innermost last


class StallLimit:
    """`--stall-limit`, or else a multiple of the longest that any start, step or score of this sweep has taken."""

    def __init__(self, given: float | None, time_limit: float | None) -> None:
        # A short time limit must leave time to go on after a stall.
        self._given, self._least = given, min(LEAST_SECONDS, (time_limit or float("inf")) / 8)
        self._first = min(FIRST_SECONDS, (time_limit or float("inf")) / 2)
        self._longest: dict[Kind, float] = {}

    def learn(self, longest: Mapping[Kind, float]) -> None:
        for kind, seconds in longest.items():
            self._longest[kind] = max(seconds, self._longest.get(kind, 0))

    @property
    def shortest(self) -> float:
        return self._given or max(self._least, TIMES_THE_LONGEST * max(self._longest.values(), default=0))

    @property
    def first(self) -> float:
        return self._given or max(self._first, self.shortest)

    def of(self, kind: Kind, done: Collection[Kind]) -> float:
        """`done` are the kinds that this worker has finished before. A new one's caches are cold."""
        return self.shortest if kind in done and kind in self._longest else self.first


@dataclass(eq=False)
class Stall(SweepError):
    """A recipe's code has run for longer than the limit. Its text has frames and no values, so it may go into a log."""

    activity: Activity
    seconds: float
    stacks: Sequence[Stack]  # of each of its worker's processes

    def __str__(self) -> str:
        names = [*self.activity.trials]
        who = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8) if names else "A trial"
        lines = [f"{who} made no progress for {self.seconds:.0f} s, in a {self.activity.kind}"]
        for frames in dict.fromkeys(map(_below_the_worker, self.stacks)):
            lines += ["Traceback (most recent call last):", frames, "Stall"]
        return "\n".join(lines)


def _below_the_worker(stack: Stack) -> str:
    last = max((place for place, frame in enumerate(stack) if WORKERS_CODE in frame.filename), default=0)
    return "\n".join(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}' for frame in stack[last:])


class StallReporter:
    """Reports this process's own stalls, and ends none, since a debugger may be the cause."""

    def __init__(self, limit: StallLimit) -> None:
        self._limit, self._stopped = limit, threading.Event()
        activity.record.longest.clear()  # an earlier sweep's
        threading.Thread(target=self._watch, name="stalls", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        reported = None
        while not self._stopped.wait(min(1, self._limit.shortest / 4)):
            self._limit.learn(done := activity.record.longest.copy())
            current = activity.record.current
            if current and current is not reported and current.seconds > self._limit.of(current.kind, done):
                reported, stack = current, traceback.extract_stack(sys._current_frames().get(current.thread))
                say(f"{Stall(current, current.seconds, [stack])}\nWithout --in-process, the sweep would end it.")
