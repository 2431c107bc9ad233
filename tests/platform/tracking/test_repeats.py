"""Requests that reach MLflow twice, late or not at all."""

from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

from medsweep.driver import pipeline
from medsweep.errors import Replaced, StorageError
from medsweep.journal import writer
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.report import build
from medsweep.storage.layout import sweep_folder
from medsweep.tracking import copier
from medsweep.tracking import sync as sync_module
from medsweep.tracking.catch_up import sync
from medsweep.tracking.sync import MlflowSync
from medsweep.tracking.tracker import Tracker
from tests.records import wait_for
from tests.winners import add_winner, finished_sweep


@pytest.fixture
def sweep(medsweep):
    finished_sweep("s", 0.5)


def unreachable(*arguments):
    raise ConnectionError


@pytest.mark.parametrize("request_name", ["create_run", "create_model_version", "log_outputs"])
def test_a_request_that_is_sent_twice_leaves_one_run_and_one_version(sweep, home, monkeypatch, request_name):
    monkeypatch.setattr(copier, "has_known_tables", lambda database: False)  # as with a server
    send = getattr(MlflowClient, request_name)
    monkeypatch.setattr(MlflowClient, request_name, lambda *given, **named: [send(*given, **named) for _ in "12"][1])
    assert sync("s").model_uri == "models:/m/1"
    assert [int(version.version) for version in home.client.search_model_versions()] == [1]
    home.assert_tracked_once("s")


@pytest.mark.parametrize("error", [Replaced, StorageError])
def test_a_replaced_driver_mends_what_it_wrote_after_its_successor_ended(sweep, home, error):
    state = sync("s")
    with closing(Journal(sweep_folder("s"), state.created)) as journal:
        replaced = MlflowSync(Tracker("m"), journal)
        client, run = home.client, home.client.get_run(state.trials["t0000"].run_id)
        client.create_run(run.info.experiment_id, tags=run.data.tags)
        client.set_tag(run.info.run_id, "state", "paused")
        client.update_run(state.parent_run_id, "RUNNING")
        with pytest.raises(error), replaced.mending_if_replaced():
            raise error
    home.assert_tracked_once("s")


def test_a_sweeps_end_mends_a_replaced_drivers_late_writes(run_sweep, home, monkeypatch):
    ended = pipeline.Ended

    def after_late_writes(*ending):
        run_id = wait_for(lambda: next((trial["run_id"] for trial in home.status("s")["trials"]), None))
        wait_for(lambda: home.client.get_run(run_id).info.status == "FINISHED")
        home.client.set_tag(run_id, "state", "paused")
        home.client.set_tag(run_id, "mlflow.parentRunId", "a second parent")
        return ended(*ending)

    monkeypatch.setattr(pipeline, "Ended", after_late_writes)
    run_sweep("--name", "s", "--trials", 1, "--confirm", 1, "--no-test")
    home.assert_tracked_once("s")


def test_work_on_runs_waits_until_the_stored_journal_names_them(sweep, monkeypatch):
    monkeypatch.setattr(writer, "SECONDS_BETWEEN_SEGMENTS", 600)
    with closing(Journal(sweep_folder("s"), read_state("s").created)) as journal:
        mlflow_sync, stored = MlflowSync(Tracker("m"), journal), []
        mlflow_sync.when_caught_up(lambda client: stored.append(read_state("s").trials["t0000"].run_id))
        assert stored == [journal.state.trials["t0000"].run_id] != [None] and mlflow_sync.close()


def test_work_that_an_outage_left_undone_leaves_mlflow_behind(sweep, monkeypatch):
    monkeypatch.setattr(sync_module, "OUTAGE_PATIENCE_SECONDS", -1)
    with closing(Journal(sweep_folder("s"), read_state("s").created)) as journal:
        mlflow_sync = MlflowSync(Tracker("m"), journal)
        assert mlflow_sync.when_caught_up(lambda client: None)
        assert not mlflow_sync.when_caught_up(unreachable)
        assert not mlflow_sync.close()


@pytest.mark.report
def test_a_new_report_that_missed_its_upload_replaces_the_old_one(sweep, medsweep, home, monkeypatch):
    monkeypatch.setattr(sync_module, "OUTAGE_PATIENCE_SECONDS", -1)
    monkeypatch.setattr(build, "report_page", lambda state: state.model_uri)
    monkeypatch.setattr("medsweep.pages.files.files_of", lambda page: {"report.md": page.encode()})
    run_id = sync("s").parent_run_id
    add_winner("s", 0.75)
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_artifacts", unreachable)
        medsweep("sync", "s", status=1)
    sync("s")
    assert Path(home.client.download_artifacts(run_id, "report/report.md", home.path)).read_text() == "models:/m/2"
