"""What this process is doing for a trial, and since when. A stall is found from that."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal["start", "step", "score", "checkpoint"]


class Activity(NamedTuple):
    kind: Kind
    trials: Sequence[str]
    since: float  # by the monotonic clock, which a node's processes share
    thread: int

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


@dataclass
class _Record:
    current: Activity | None = None
    longest: dict[Kind, float] = field(default_factory=dict)  # of those that have ended, in seconds
    file: int | None = None  # for another process to read, since a stalled one may hold the GIL

    def change(self, activity: Activity | None) -> None:
        self.current = activity
        if self.file is not None:
            os.pwrite(self.file, f"{json.dumps([activity, self.longest])}\n".encode(), 0)


record = _Record()


@contextmanager
def doing(kind: Kind, trials: Sequence[str] = ()) -> Iterator[None]:
    """Marks a block that runs a recipe's code."""
    record.change(Activity(kind, trials, time.monotonic(), threading.get_ident()))
    try:
        yield
        if record.current:
            record.longest[kind] = max(record.longest.get(kind, 0), record.current.seconds)
    finally:
        record.change(None)


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Marks a wait for a server within such a block. It is no stall, and says nothing of the pace."""
    paused = record.current
    if paused is None or paused.thread != threading.get_ident():
        yield
        return
    spent = paused.seconds
    record.change(None)
    try:
        yield
    finally:
        record.change(paused._replace(since=time.monotonic() - spent))
