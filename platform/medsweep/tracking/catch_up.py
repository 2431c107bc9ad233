"""Bringing MLflow up to the journal, with no recipe and no Ray. A sweep ends with this, and `medsweep sync` is it."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

from mlflow import MlflowClient

from medsweep.console import say
from medsweep.errors import SweepError
from medsweep.journal.facts import Registered
from medsweep.journal.lease import holding_lease
from medsweep.journal.state import SweepState
from medsweep.journal.status import liveness, read_state, require_no_unseen_driver, sweep_names
from medsweep.journal.writer import Journal
from medsweep.report.stored import store_report
from medsweep.storage.failures import text_withheld
from medsweep.storage.folder import Folder
from medsweep.storage.layout import model_folder, sweep_folder
from medsweep.tracking.access import checked_tracker
from medsweep.tracking.artifacts import log_figures, log_stored_report
from medsweep.tracking.refusals import SweepRefused
from medsweep.tracking.sync import MlflowSync
from medsweep.tracking.versions import kept_number, register_version
from medsweep_datasets import InputError


def register(sweep: Folder, journal: Journal, mlflow_sync: MlflowSync, trial: str | None = None) -> bool:
    """Returns whether the tracker is now up to date with the exported model, or with an earlier winner's `trial`."""
    state = journal.state
    if not (trial := trial or (state.exported.trial if state.exported else None)):
        return True

    def add_version(client: MlflowClient) -> None:
        earlier, run_id = state.registrations.get(trial, []), state.trials[trial].run_id
        assert run_id
        is_current = state.exported and state.exported.trial == trial
        as_it_won = state if is_current else _state_when_registered(journal, earlier[0])
        registered = register_version(client, as_it_won, model_folder(sweep, trial), run_id, earlier)
        is_news = not earlier or replace(registered, time=earlier[-1].time) != earlier[-1]
        if is_news or (is_current and not state.registered):
            journal.append(registered)

    return mlflow_sync.when_caught_up(add_version)


def _state_when_registered(journal: Journal, registered: Registered) -> SweepState:
    return SweepState(journal.earlier_facts[: journal.earlier_facts.index(registered) + 1])


def copy_figures(sweep: Folder, journal: Journal, mlflow_sync: MlflowSync) -> bool:
    return mlflow_sync.when_caught_up(lambda client: log_figures(client, journal.state, sweep))


def publish_report(sweep: Folder, journal: Journal, mlflow_sync: MlflowSync) -> bool:
    """Write a finished sweep's report to its folder, and attach it to its run. Returns whether MLflow has it."""
    state = journal.state
    if not (state.is_finished and state.search_trials):  # a comparison's cell has none
        return True
    try:
        with text_withheld(sweep):
            is_new = store_report(sweep, state)
    except SweepError as error:  # the results are whole without it
        say(f"The report could not be written: {error}")
        return True
    return mlflow_sync.when_caught_up(lambda client: log_stored_report(client, state, sweep, is_new))


def sync(name: str, trial: str | None = None) -> SweepState:
    state, sweep = read_state(name), sweep_folder(name)
    require_no_unseen_driver(state)
    created = state.created
    tracker = checked_tracker(created.model_name, bool(trial or state.exported), state)
    with holding_lease(sweep), contextlib.closing(Journal(sweep, created)) as journal:
        mlflow_sync = MlflowSync(tracker, journal)
        has_files = register(sweep, journal, mlflow_sync, trial) and copy_figures(sweep, journal, mlflow_sync)
        has_files = has_files and publish_report(sweep, journal, mlflow_sync)
        if not (mlflow_sync.close() and has_files):
            mlflow_sync.raise_if_refused()
            raise SweepError(f"MLflow is still behind the journal. Run `medsweep sync {name}` once it is back.")
    return journal.state


def sync_all() -> Iterator[SweepState]:
    """Every sweep and every winner that it has had, in the order of their versions, so that each keeps its number."""
    queue: list[tuple[bool, float, float, str, str]] = []
    left_out = []
    for name in sweep_names():
        try:
            state = read_state(name)
        except (InputError, SweepError) as error:
            left_out.append(f"{name}: {error}")
            continue
        if liveness(state)[0] == "running":
            left_out.append(f"{name} is running. Run `medsweep sync {name}` once it has ended.")
            continue
        for trial, history in state.registrations.items():
            queue.append((history[-1].is_deleted, kept_number(history), history[0].time, name, trial))
        if not state.registered:
            queue.append((True, math.inf, state.updated, name, ""))
    queue.sort()
    for place, (*_, name, trial) in enumerate(queue):
        try:
            state = sync(name, trial or None)
        except SweepRefused as error:  # such as another user's, in a shared storage
            left_out.append(f"{name}: {error}")
            continue
        if all(name != later[3] for later in queue[place + 1 :]):
            yield state
    if left_out:
        raise SweepError("\n  ".join(["These sweeps were left out:", *dict.fromkeys(left_out)]))
