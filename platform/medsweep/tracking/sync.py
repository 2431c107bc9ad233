import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from mlflow import MlflowClient

from medsweep.console import say
from medsweep.errors import Replaced, StorageError, SweepError
from medsweep.journal.facts import (
    Drawn,
    Ended,
    Evaluated,
    Exported,
    Fact,
    FiguresStored,
    Measured,
    Progressed,
    Promoted,
    Pruned,
    Reported,
    Retried,
    Started,
    Tracked,
)
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.tracking.copier import RunCopier
from medsweep.tracking.refusals import explained, is_outage
from medsweep.tracking.tracker import Tracker
from medsweep_datasets import InputError

OUTAGE_PATIENCE_SECONDS = 30.0
_RETRY_SECONDS = 2
_RUNS_AT_ONCE = 200
_MOST_REFUSALS = 3  # the client sends a request again if its reply is lost, and MLflow may refuse it as a duplicate


class MlflowSync:
    """The one writer to MLflow's runs: a thread that follows the stored journal, so training never waits for it."""

    def __init__(self, tracker: Tracker, journal: Journal) -> None:
        self._tracker, self._journal = tracker, journal
        self._state = SweepState(journal.earlier_facts)
        self._stale: dict[str | None, None] = {}  # an ordered set of trials, where None is the parent run
        self._copier: RunCopier | None = None
        self._failures = 0  # in a row
        self._refusal_of_runs: str | None = None  # while it lasts: the thread tries on, since it may be lifted
        self._refusal_of_work: str | None = None
        self._inbox: queue.SimpleQueue[Sequence[Fact] | threading.Event] = queue.SimpleQueue()
        self._is_closing = self._closed = self._has_given_up = self._has_skipped_work = False
        journal.followers.append(self._inbox.put)
        self._thread = threading.Thread(target=self._copy_until_closed, name="mlflow", daemon=True)
        self._thread.start()

    def when_caught_up(self, work: Callable[[MlflowClient], None]) -> bool:
        """For work that needs the runs to exist, and is safe to repeat. False after a refusal or a long outage."""
        deadline, refusals = None, 0
        while self._wait(None):
            self._journal.wait_until_stored()  # the runs' ids, so that a successor keeps the runs that the work names
            self._journal.check_still_driving()
            try:
                work(self._tracker.client)
                return True
            except (SweepError, InputError):
                raise
            except Exception as error:  # each of MLflow's stores raises its own kinds
                if not is_outage(error):
                    if (refusals := refusals + 1) < _MOST_REFUSALS:
                        continue
                    self._refusal_of_work = self._refusal_of_work or explained(error)
                    return False
                deadline = deadline or time.monotonic() + OUTAGE_PATIENCE_SECONDS
                if time.monotonic() > deadline:
                    say(f"Cannot write to MLflow ({error}).")
                    break
            time.sleep(_RETRY_SECONDS)
        self._has_skipped_work = True
        return False

    def close(self, patience: float | None = None) -> bool:
        """Returns whether MLflow has all that the journal has."""
        self._is_closing = True
        has_caught_up = self._wait(patience)
        self._stop(None if has_caught_up else 0)
        return has_caught_up and not self._has_skipped_work

    @contextmanager
    def mending_if_replaced(self) -> Iterator[None]:
        """MLflow has no fence, so a driver that was paused may have written over a later state, or added a run.

        Its successor looks again at its own end. If that has passed, this driver puts the runs right.
        """
        try:
            yield
        except (Replaced, StorageError):  # a journal that has broken no longer notices a successor
            self._stop(None)
            with suppress(StorageError):
                self._mend(read_state(self._state.created.name))
            raise

    def raise_if_refused(self) -> None:
        """At a sweep's end, since a refusal stops nothing that does not need MLflow."""
        if refusal := self._refusal_of_runs or self._refusal_of_work:
            name = self._state.created.name
            raise SweepError(
                f"{refusal}\nNothing is lost: `medsweep status {name}` has the results. "
                f"Once that is fixed, run `medsweep sync {name}`."
            )

    def _mend(self, state: SweepState) -> None:
        if state.ended and state.parent_run_id and all(trial.run_id for trial in state.trials.values()):
            try:
                copier = RunCopier(self._tracker, state)
                for trial in [None, *copier.outdated()]:
                    copier.copy(trial)
            except Exception:  # each of MLflow's stores raises its own kinds
                say(f"MLflow may be behind the journal. `medsweep sync {state.created.name}` brings it up to date.")

    def _stop(self, patience: float | None) -> None:
        self._closed = True
        self._inbox.put([])
        self._thread.join(patience)

    def _wait(self, patience: float | None) -> bool:
        """Wait until MLflow has caught up. Gives up on a refusal, after a long outage, and at once in any later one."""
        self._journal.wait_until_stored()
        done = threading.Event()
        start = last_success = time.monotonic()
        self._inbox.put(done)
        while not done.wait(0.1):
            self._journal.raise_if_broken()
            now = time.monotonic()
            if not self._failures:
                last_success = now
            elif self._refusal_of_runs or self._has_given_up or now - last_success > OUTAGE_PATIENCE_SECONDS:
                self._has_given_up = True
                return False
            if patience and now - start > patience:
                return False
        return True

    def _copy_until_closed(self) -> None:
        waiting: list[threading.Event] = []

        def receive() -> None:
            message = self._inbox.get()
            if isinstance(message, threading.Event):
                waiting.append(message)
            else:
                self._note(message)

        receive()  # a driver whose first write is refused must leave nothing in MLflow
        self._stale |= dict.fromkeys([None, *self._state.trials])  # this tracker may have none of them
        while not self._closed:
            while not (self._stale or waiting or self._closed) or not self._inbox.empty():
                receive()
            if self._stale and not self._closed:
                try:
                    self._copy_some()
                except SweepError:  # the journal is broken, and the driver's own thread raises that
                    return
            if self._is_closing and not self._stale and self._copier and self._copier.has_created:
                self._copier, self._stale[None] = None, None  # a new one drops any second run
            while waiting and not self._stale:
                waiting.pop().set()

    def _note(self, facts: Sequence[Fact]) -> None:
        for fact in facts:
            self._state.apply(fact)
            if isinstance(fact, Ended) and fact.state != "interrupted":
                self._copier = None  # a new one looks again, and drops any run that a replaced driver made late
            if isinstance(fact, Drawn | Reported | Promoted | Pruned | Retried | Measured):
                self._stale[fact.trial] = None
            elif isinstance(fact, Started | Ended):
                self._stale |= dict.fromkeys([None, *(t.id for t in self._state.trials.values() if t.is_live)])
            elif not isinstance(fact, Tracked | FiguresStored | Progressed):
                self._stale[None] = None
            if isinstance(fact, Evaluated | Exported | Ended) and self._state.chosen:  # its run shows its test scores
                self._stale[self._state.chosen.model_trial] = None

    def _copy_some(self) -> None:
        self._journal.check_still_driving()
        try:
            if not self._copier:
                self._copier = RunCopier(self._tracker, self._state)
                self._stale |= dict.fromkeys(self._copier.outdated())
            run_ids = self._copy_next(self._copier)
        except Exception as error:  # each of MLflow's stores raises its own kinds
            self._copier, self._failures = None, self._failures + 1
            self._stale[None] = None  # another server may answer, and a child needs its parent
            if self._failures > 1:  # the first may be a run that a user has just deleted, which a new copier skips
                self._report(error)
                time.sleep(_RETRY_SECONDS)
            return
        known = self._journal.state
        for trial, run_id in run_ids.items():
            if trial and run_id != known.trials[trial].run_id:
                self._journal.append(Tracked(trial, run_id))
            elif not trial and (run_id, self._copier.experiment_id) != (known.parent_run_id, known.experiment_id):
                self._journal.append(Tracked(None, run_id, self._copier.experiment_id))
            del self._stale[trial]
        if any(run_ids) or not self._stale:  # the parent's success says nothing of a child that keeps failing
            self._failures, self._refusal_of_runs = 0, None

    def _report(self, error: Exception) -> None:
        """Says once that MLflow is down, and once that it refuses."""
        refusal = None if is_outage(error) else explained(error)
        if refusal and not self._refusal_of_runs:
            say(f"{refusal}\nUntil then, MLflow gets nothing more of this sweep.")
        elif not refusal and self._failures == 2:
            say(f"Cannot write to MLflow ({error}). Nothing is lost: it will catch up.")
        self._refusal_of_runs = refusal

    def _copy_next(self, copier: RunCopier) -> dict[str | None, str]:
        """The ids of the runs that it has brought up to date."""
        if None in self._stale:
            return {None: copier.copy(None)}
        trials = list(filter(None, islice(self._stale, _RUNS_AT_ONCE)))
        return dict(copier.copy_new(trials).items() or [(trials[0], copier.copy(trials[0]))])
