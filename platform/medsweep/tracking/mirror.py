"""The one writer to MLflow: a thread that follows the stored journal, so training never waits for it."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from medsweep import settings
from medsweep.display.console import say
from medsweep.errors import SweepError
from medsweep.journal.facts import Drawn, Ended, Fact, Reported, Started, Tracked
from medsweep.journal.state import SweepState
from medsweep.journal.writer import Journal
from medsweep.tracking.copier import RunCopier
from medsweep.tracking.runs import parent_run, trial_run
from medsweep.tracking.tracker import Tracker

_RETRY_SECONDS = 2
_OUTAGE_PATIENCE_SECONDS = 20


class Mirror:
    def __init__(self, tracker: Tracker, journal: Journal) -> None:
        self._tracker, self._journal = tracker, journal
        self._state = SweepState(journal.earlier_facts)
        self._stale: dict[str | None, None] = {}  # an ordered set of trials; None is the parent run
        self._copier: RunCopier | None = None
        self._outage: tuple[float, Exception] | None = None
        self._inbox: queue.SimpleQueue[Sequence[Fact] | threading.Event] = queue.SimpleQueue()
        self._closed = False
        threading.Thread(target=self._copy_until_closed, name="mlflow", daemon=True).start()

    def follow(self, stored_facts: Sequence[Fact]) -> None:
        self._inbox.put(stored_facts)

    @contextmanager
    def caught_up(self) -> Iterator[MlflowClient]:
        """For work that needs the runs to exist."""
        advice = "Nothing is lost: run the same command again once MLflow is back."
        if not self._wait(None):
            raise SweepError(f"{self._outage_message()}\n{advice}")
        try:
            yield self._tracker.client
        except MlflowException as error:
            raise SweepError(f"MLflow refused: {settings.without_passwords(str(error))}\n{advice}") from None

    def close(self, patience: float | None = None) -> None:
        if not self._wait(patience):
            say("MLflow is behind the journal. The same command brings it up to date.")
        self._closed = True
        self._inbox.put([])

    def _wait(self, patience: float | None) -> bool:
        """For as long as copying goes on, but only briefly through an outage."""
        done, start = threading.Event(), time.monotonic()
        self._inbox.put(done)
        while not done.wait(0.1):
            now, outage = time.monotonic(), self._outage
            if (patience and now - start > patience) or (outage and now - outage[0] > _OUTAGE_PATIENCE_SECONDS):
                return False
        return True

    def _copy_until_closed(self) -> None:
        waiting: list[threading.Event] = []
        while not self._closed:
            while not (self._stale or waiting or self._closed) or not self._inbox.empty():
                message = self._inbox.get()
                if isinstance(message, threading.Event):
                    waiting.append(message)
                else:
                    self._note(message)
            if self._stale and not self._closed:
                self._copy_one()
            while waiting and not self._stale:
                waiting.pop().set()

    def _note(self, facts: Sequence[Fact]) -> None:
        for fact in facts:
            self._state.apply(fact)
            if isinstance(fact, Drawn | Reported):
                self._stale[fact.trial] = None
            elif isinstance(fact, Started | Ended):
                changed = [
                    t.id for t in self._state.trials.values() if isinstance(fact, Started) or t.state == "running"
                ]
                self._stale |= dict.fromkeys([None, *changed])
            elif not isinstance(fact, Tracked):
                self._stale[None] = None

    def _copy_one(self) -> None:
        state = self._state
        trial = None if None in self._stale else next(iter(self._stale))
        try:
            self._copier = self._copier or RunCopier(self._tracker, state.created.id, state.parent_run_id)
            run_id = self._copier.copy(trial, trial_run(state, state.trials[trial]) if trial else parent_run(state))
            known = self._journal.state
            if run_id != (known.trials[trial].run_id if trial else known.parent_run_id):
                self._journal.append(Tracked(trial, run_id))
        except Exception as error:  # each of MLflow's stores raises its own kinds
            is_new = self._outage is None
            self._copier, self._outage = None, (self._outage[0] if self._outage else time.monotonic(), error)
            if is_new:
                say(f"{self._outage_message()} The sweep goes on, and MLflow will catch up.")
            time.sleep(_RETRY_SECONDS)
        else:
            self._outage = None
            del self._stale[trial]

    def _outage_message(self) -> str:
        return settings.without_passwords(f"Cannot write to MLflow ({self._outage and self._outage[1]}).")
