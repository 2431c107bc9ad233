"""A tracker's SQLite file that is new, older, newer or damaged."""

import re
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from alembic import command as alembic
from mlflow.store.db.utils import _get_alembic_config
from sqlalchemy import Engine, event

from medsweep.cli.app import main
from medsweep.report.card import origin_of
from medsweep.tracking.access import checked_tracker
from medsweep.tracking.resolve import resolve_model
from medsweep.tracking.tracker import Tracker
from medsweep_datasets import InputError
from tests.winners import finished_sweep


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def stopped_at():
    """Raises Ctrl-C, which SIGTERM also becomes, at a statement."""

    def stop(words):
        def interrupt(connection, cursor, statement, *rest):
            if words in statement:
                raise KeyboardInterrupt

        event.listen(Engine, "before_cursor_execute", interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                Tracker("first")
        finally:
            event.remove(Engine, "before_cursor_execute", interrupt)

    return stop


@pytest.mark.parametrize("name", ["mlflow.db", "chosen/other.db"])
def test_a_new_file_appears_whole_and_private_or_not_at_all(new_home, monkeypatch, stopped_at, name):
    database = new_home.path / name
    if name != "mlflow.db":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    stopped_at("CREATE TABLE trace_request_metadata")
    assert not list(database.parent.glob("*.db*"))
    assert checked_tracker("first", registers=True).client.get_experiment_by_name("first")
    assert stat.S_IMODE(database.stat().st_mode) == 0o600


def test_a_home_that_was_left_open_is_closed(home):
    paths = {home.path: 0o700, home.path / "mlflow-artifacts": 0o700, home.path / "mlflow.db": 0o600}
    (home.path / "mlflow-artifacts").mkdir()
    for path, mode in paths.items():
        path.chmod(mode | mode >> 3 & 0o050 | mode >> 6 & 0o005)
    Tracker("first")
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in paths} == paths


def test_an_older_file_is_backed_up_and_migrated(home, stopped_at, capsys):
    database = home.path / "mlflow.db"
    newest = execute(database, "SELECT * FROM alembic_version")
    alembic.downgrade(_get_alembic_config(home.tracking_uri), "-1")
    execute(database, "INSERT INTO registered_models (name, creation_time, last_updated_time) VALUES ('kept', 1, 1)")
    older, before = execute(database, "SELECT * FROM alembic_version"), database.read_bytes()
    assert older != newest

    stopped_at("UPDATE alembic_version")
    assert database.read_bytes() == before
    assert Tracker("first").client.get_registered_model("kept")
    assert execute(database, "SELECT * FROM alembic_version") == newest
    (backup,) = home.path.glob("*.backup")
    assert execute(backup, "SELECT version_num, name FROM alembic_version, registered_models") == [(*older[0], "kept")]
    assert str(backup) in capsys.readouterr().out


def test_a_newer_file_gets_the_true_remedy_and_the_storage_still_serves(home, command, tmp_path):
    database = home.path / "mlflow.db"
    finished_sweep("s", 0.5)
    execute(database, "UPDATE alembic_version SET version_num = 'f0f0f0f0f0f0'")
    before = database.read_bytes()

    refused = command(main, "medsweep", "sync", "s")
    assert refused.status == 2 and "PASSWORD" not in refused.output
    assert "pip install --upgrade mlflow" in refused.output
    assert "from the sweep s" in origin_of(resolve_model("s")[0])
    assert command(main, "medsweep", "status", "s").status == 0
    with pytest.raises(InputError, match="migrated by a newer MLflow"):
        resolve_model("models:/m@champion")
    assert database.read_bytes() == before

    shutil.move(*re.search(r"mv (\S+) (\S+) && medsweep sync --all", refused.output).groups())
    assert "Registered models:/m/1" in command(main, "medsweep", "sync", "--all").output


def test_a_damaged_file_gets_the_way_to_rebuild_it(home):
    (home.path / "mlflow.db").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=r"(?s)is damaged.*sync --all"):
        Tracker("first")
