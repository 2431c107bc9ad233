"""Runs that are written in bulk equal those that MLflow's client writes, row for row."""

import math
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from mlflow.entities import Metric

from benchmarks.report import made_up_facts
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.tracking.bulk import insert_runs
from medsweep.tracking.content import RunContent
from medsweep.tracking.copier import RunCopier
from medsweep.tracking.tracker import Tracker
from tests.test_layout import ROOT

RUN = RunContent("t0", "completed", 1, 2, {"rate": "0.1"}, {"stage": "search"}, [Metric("loss", 1.0, 1000, 1)])


def every_row(database):
    """With each run's name in place of its id. The experiment is made at a time of its own."""
    with closing(sqlite3.connect(database)) as connection:
        names = dict(connection.execute("SELECT run_uuid, name FROM runs"))
        lines = [line for line in connection.iterdump() if not line.startswith('INSERT INTO "experiments"')]
    return sorted(re.sub("[0-9a-f]{32}", lambda found: names.get(found[0], "an id"), line) for line in lines)


def stages_of_a_sweep(home):
    facts = made_up_facts(12)
    return [SweepState(facts[: len(facts) // 3]), SweepState(facts)]


def a_stored_sweep(home):
    shutil.copytree(ROOT / "tests/formats/version_1/storage", home.path / "storage")
    return [read_state("kept")]


@pytest.mark.parametrize("states_in", [stages_of_a_sweep, a_stored_sweep])
def test_the_database_is_the_same_either_way(home, empty_database, monkeypatch, states_in):
    states, rows = states_in(home), []
    for in_bulk in (False, True):
        shutil.copy(empty_database, database := home.path / f"{in_bulk}.db")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
        known = set()
        for state in states:
            copier = RunCopier(Tracker("m"), state)
            copier.copy(None)
            if in_bulk:
                assert copier.copy_new(state.trials).keys() == state.trials.keys() - known
            for trial in state.trials:
                if trial in known or not in_bulk:
                    copier.copy(trial)
            known |= state.trials.keys()
        rows.append(every_row(database))
    assert rows[0] == rows[1]
    assert sum(line.startswith('INSERT INTO "runs"') for line in rows[1]) == 1 + len(states[-1].trials)


def test_what_mlflow_would_refuse_or_change_is_left_to_its_client(home):
    tracker, database = Tracker("m"), home.path / "mlflow.db"
    odd = [
        replace(RUN, params={"../rate": "0.1"}),
        replace(RUN, tags={"long": "x" * 10_000}),
        replace(RUN, metrics=[Metric("loss", math.nan, 1000, 1)]),
    ]
    id, *left = insert_runs(database, tracker.experiment_id, [RUN, *odd])
    assert (tracker.client.get_run(id).data.metrics, left) == ({"loss": 1}, [None] * 3)

    tracker.client.delete_experiment(tracker.experiment_id)
    assert insert_runs(database, tracker.experiment_id, [RUN]) == [None]
    tracker.client.restore_experiment(tracker.experiment_id)
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("ALTER TABLE metrics ADD COLUMN of_a_later_mlflow TEXT")
    assert insert_runs(database, tracker.experiment_id, [RUN]) == [None]
    assert len(tracker.client.search_runs([tracker.experiment_id])) == 1
