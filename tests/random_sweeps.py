"""The tiny sweep under a schedule of faults, and what must hold once it is over.

The driver, its stages, the journal, the storage on disk, the training loop and MLflow's SQLite store are real.
Threads and the clock are simulated. Stand-ins write the model's files, the report's pages and the code's snapshot.
"""

import functools
import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.torch import load_file, save_file
from sqlalchemy import Pool, event

from medsweep import Budget
from medsweep.driver import run
from medsweep.export import model
from medsweep.export.networks import Networks
from medsweep.journal.facts import Drawn, Reported
from medsweep.journal.segments import read_facts, segment_count
from medsweep.pages import files
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.report import build
from medsweep.storage.layout import CARD_FILE, sweep_folder
from medsweep.tracking.champion import CHAMPION
from tests import tiny
from tests.mishaps import contents
from tests.schedules import NAME, Schedule, faults_of

TRIALS = 5
SWEEP = replace(
    tiny.SWEEP,
    recipe=replace(tiny.RECIPE, figures=tiny.figures),
    presets={"full": Budget(trials=TRIALS, steps=9, first_rung=1, finalists=1, seeds=1)},
)
VARIANTS = [
    {"scheduler": "delayed", "pack": 1},
    {"scheduler": "promotion", "pack": 3},
    {"scheduler": "stopping", "pack": 1},
]


def _save_model(inference, networks, config, metadata, folder, script):
    folder.mkdir()
    save_file(inference.network.state_dict(), folder / "weights")


def _load_model(folder):
    weight = load_file(Path(folder, "weights"))["weight"].numpy()
    return SimpleNamespace(predict=lambda inputs: inputs @ weight.T)


def outcome(home, data):
    """Checks what must hold after any faults, and returns what they must not have changed."""
    status, sweep = home.status(NAME), sweep_folder(NAME)
    facts, trials = read_facts(sweep, segment_count(sweep)), status["trials"] + status["confirmations"]
    assert (status["state"], len(status["trials"]), status["test_openings"]) == ("finished", TRIALS, 1)
    assert [fact.trial for fact in facts if isinstance(fact, Drawn)] == [trial["id"] for trial in trials]

    home.assert_tracked_once(NAME)
    runs = home.runs(NAME)
    for trial in trials:
        assert trial["state"] in ("pruned", "completed")
        assert trial["score"] == tiny.error_after(trial, data, "validation")
        reports = [fact for fact in facts if isinstance(fact, Reported) and fact.trial == trial["id"]]
        losses = [point for report in reports for point in report.losses["loss"]]
        assert [step for step, _ in losses] == list(range(1, trial["step"] + 1))
        assert home.history(trial["run_id"], "loss") == [tuple(point) for point in losses]
        assert runs[trial["run_id"]].data.metrics["validation_error"] == trial["score"]

    winner, client, parent = status["winner"], home.client, runs[status["parent_run_id"]]
    (version,) = client.search_model_versions()
    assert winner["model_uri"] == parent.data.tags["model_uri"] == f"models:/{version.name}/{version.version}"
    assert client.get_model_version_by_alias(version.name, CHAMPION).version == version.version
    assert runs[version.run_id].data.metrics["test_error"] == winner["test"]
    assert (parent.info.status, parent.data.tags["state"]) == ("FINISHED", "finished")
    model = contents(sweep.location + f"/models/{winner['model_trial']}")
    assert contents(version.source.removeprefix("file://")) == model
    assert client.list_artifacts(version.run_id, "figures")
    report = Path(parent.info.artifact_uri.removeprefix("file://"), "report")
    assert contents(report) == contents(sweep.location + "/report") == _report_files(winner["model_uri"])
    return {
        "trials": [trial | {"run_id": None} for trial in trials],
        "winner": winner | {"model_uri": None},
        "results": status["results"],
        "weights": model["weights"],
        "card": model[CARD_FILE].decode().replace(winner["model_uri"], ""),
    }


def _report_files(model_uri):
    return {"report.md": str(model_uri).encode(), "report.html": b""}


class Site:
    """A home that is emptied for each schedule. It keeps its path, since MLflow takes long to open a new file."""

    def __init__(self, home, data):
        self._home, self._data, self._empty = home, data, sqlite3.connect(":memory:")
        with closing(sqlite3.connect(home.path / "mlflow.db")) as database:
            database.backup(self._empty)
        self._unbroken = []
        for variant in VARIANTS:
            plan = make_plan(SWEEP, Options(data=data, name=NAME, in_process=True, **variant))
            calls = self._new_schedule(plan, [], "unbroken").run().calls
            self._unbroken.append((plan, calls, outcome(home, data)))

    def check(self, seed):
        plan, calls, unbroken = self._unbroken[seed % len(VARIANTS)]
        schedule = self._new_schedule(plan, faults_of(seed, calls), seed)
        try:
            schedule.run()
            found = outcome(self._home, self._data)
            # A lost worker's trials start again side by side, so those of a pack may report in another order.
            if plan.options.pack == 1 or not schedule.count("lost worker"):
                assert found == unbroken
        except Exception as error:
            rerun = f"pytest -m drill 'tests/platform/test_random_faults.py::test_a_schedule[{seed}]'"
            error.add_note("\n".join([f"Seed {seed} fails. To run it again: {rerun}", *schedule.log]))
            raise
        return schedule

    def _new_schedule(self, plan, faults, seed):
        for folder in filter(Path.is_dir, self._home.path.iterdir()):
            shutil.rmtree(folder)
        with closing(sqlite3.connect(self._home.path / "mlflow.db")) as database:
            _skip_syncs(database)
            self._empty.backup(database)
        return Schedule(plan, self._home.path, faults, seed)


def _skip_syncs(connection, *record):
    connection.execute("PRAGMA synchronous = OFF")


@contextmanager
def site(home, data):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as on_exit:
        patch.setenv("MEDSWEEP_HOME", str(home.path))
        patch.setattr(model, "write_networks", lambda *arguments: Networks({}, [], []))
        patch.setattr(model, "_save", _save_model)
        patch.setattr(model.mlflow.pyfunc, "load_model", _load_model)
        patch.setattr(build, "report_page", lambda state: state.model_uri)
        patch.setattr(files, "files_of", _report_files)
        patch.setattr(run, "save_snapshot", lambda *arguments: None)
        patch.setattr(run, "provenance", functools.cache(run.provenance))
        patch.setattr(os, "fsync", lambda file: None)
        event.listen(Pool, "connect", _skip_syncs)
        on_exit.callback(event.remove, Pool, "connect", _skip_syncs)
        yield Site(home, data)
