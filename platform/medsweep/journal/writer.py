import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from medsweep.errors import Replaced, StorageError
from medsweep.journal.facts import Created, Fact
from medsweep.journal.segments import has_segment, read_facts, segment_count, write_segment
from medsweep.journal.state import SweepState
from medsweep.journal.summary import cache_summary
from medsweep.storage.folder import Folder

SECONDS_BETWEEN_SEGMENTS = 1.0  # unless the driver is waiting for one
_FENCE_SECONDS = 5.0  # shorter than the lease, so a driver that was paused past its lease looks before it acts

Follower = Callable[[Sequence[Fact]], None]


class Journal:
    """A sweep's log of facts, as its driver writes it.

    Appending changes `state` at once. A thread then stores the facts in batches and tells the followers.
    Whatever leaves the sweep (MLflow, deleting a checkpoint) follows stored facts, so a crash can lose work
    but never contradict the journal.
    """

    def __init__(self, sweep: Folder, created: Created) -> None:
        """`created` is used only if the sweep has no journal yet."""
        self._sweep = sweep
        if not segment_count(sweep):
            write_segment(sweep, 0, [created])
        self._segments = segment_count(sweep)
        self.earlier_facts = read_facts(sweep, self._segments)
        self.state = SweepState(self.earlier_facts)
        self.history = list(self.earlier_facts)  # and those appended since
        self.followers: list[Follower] = []
        self._unstored: list[Fact] = []
        self._appended = self._awaited = self._stored = 0
        self._failure: Exception | None = None
        self._closing = False
        self._writing, self._known_driving = threading.Lock(), time.monotonic()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._store_batches, name="journal", daemon=True)
        self._thread.start()

    def append(self, *facts: Fact) -> None:
        """Facts of one call are stored together or not at all."""
        with self._changed:
            self.raise_if_broken()
            for fact in facts:
                self.state.apply(fact)
            self.history += facts
            self._unstored += facts
            self._appended += len(facts)
            self._changed.notify_all()

    def wait_until_stored(self) -> None:
        with self._changed:
            appended = self._awaited = self._appended
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._stored >= appended or self._failure)
        self.raise_if_broken()

    def raise_if_broken(self) -> None:
        if self._failure:
            raise self._failure

    def check_still_driving(self) -> None:
        """Before acting outside the journal: on MLflow, or on the cluster's workers."""
        if time.monotonic() - self._known_driving > _FENCE_SECONDS:
            with self._writing, suppress(StorageError):
                if has_segment(self._sweep, self._segments):
                    self._failure = self._failure or Replaced()
                self._known_driving = time.monotonic()
        self.raise_if_broken()

    def close(self) -> None:
        with self._changed:
            self._closing, self._awaited = True, self._appended
            self._changed.notify_all()
        self._thread.join()
        self.raise_if_broken()
        self.state.shows_latest = False
        cache_summary(self._sweep, self.state, self._segments)

    def _store_batches(self) -> None:
        next_write = 0.0
        while not self._failure:
            with self._changed:
                self._changed.wait_for(lambda: self._unstored or self._closing)
                if not self._unstored:
                    return
                self._changed.wait_for(lambda: self._awaited > self._stored, next_write - time.monotonic())
                batch, self._unstored = self._unstored, []
            next_write = time.monotonic() + SECONDS_BETWEEN_SEGMENTS
            self._store(batch)

    def _store(self, batch: list[Fact]) -> None:
        try:
            with self._writing:
                write_segment(self._sweep, self._segments, batch)
                self._segments, self._known_driving = self._segments + 1, time.monotonic()
            for follower in self.followers:
                follower(batch)
        except Exception as error:  # raised again in the driver's own thread
            self._failure = error
        with self._changed:
            self._stored += len(batch)
            self._changed.notify_all()
