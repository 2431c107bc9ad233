"""A tracker's SQLite file: made whole or not at all, and migrated only behind a backup."""

import os
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from alembic.script import ScriptDirectory
from mlflow.db import upgrade
from sqlalchemy import Pool, event, make_url

from medsweep.console import say
from medsweep.errors import StorageError
from medsweep_datasets import InputError
from medsweep_datasets.outputs import private_file, private_folder
from medsweep_datasets.scratch import scratch_folder

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def sqlite_file(tracking_uri: str) -> Path | None:
    name = make_url(tracking_uri).database if tracking_uri.startswith(("sqlite:", "sqlite+")) else None
    return Path(name).resolve() if name and not name.startswith((":memory:", "file:")) else None


def make_ready(database: Path) -> None:
    """Gives the file the schema of the installed MLflow, or refuses it unchanged."""
    if not database.exists() or not database.stat().st_size:
        _create(database)
        return
    revision, newest_first = _revision_of(database), _known_revisions()
    if revision == newest_first[0]:
        return
    if revision not in (*newest_first, None):
        raise InputError(
            f"{database} was migrated by a newer MLflow than this environment's {version('mlflow')}.\n"
            f"To keep all that it holds, run `pip install --upgrade mlflow` here. {_how_to_rebuild(database)}"
        )
    _migrate(database, revision)


def follow_moved_artifacts(database: Path, artifacts: Path) -> None:
    """MLflow stores absolute paths, so after the home has been moved or copied they lead to the old one."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for (old,) in connection.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall():
            if old.startswith("file:") and old.endswith(f"/{artifacts.name}") and old != artifacts.as_uri():
                for table, column in _PATH_COLUMNS:
                    change = f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                    connection.execute(
                        f"{change} WHERE instr({column}, :old) = 1", {"old": old, "new": artifacts.as_uri()}
                    )


def _create(database: Path) -> None:
    """MLflow takes seconds to make its tables, and cannot open a file that has only some of them."""
    with _staged(database) as staged:
        _upgrade(staged, database)
        with staged.open("rb") as file:
            os.fsync(file.fileno())
        if not database.exists() or not database.stat().st_size:  # a client that is not ours takes no lock
            staged.replace(database)


def _migrate(database: Path, revision: str | None) -> None:
    """On a copy, because MLflow's migrations are not one transaction."""
    backup = database.with_name(f"{database.name}.{revision or 'unversioned'}.backup")
    with _staged(database) as staged:
        _copy(database, staged)
        staged.replace(backup)
        _copy(backup, private_file(staged))
        try:
            _upgrade(staged, database)
        except StorageError as error:
            raise InputError(f"{error}\nIt is unchanged. {_how_to_rebuild(database)}") from None
        _copy(staged, database)
    say(f"Migrated {database} to MLflow {version('mlflow')}. The earlier file is {backup}.")


@contextmanager
def _staged(database: Path) -> Iterator[Path]:
    with scratch_folder(f".{database.name}-", private_folder(database.parent)) as scratch:
        yield private_file(scratch / database.name)


def _upgrade(staged: Path, database: Path) -> None:
    def skip_syncs(connection: Any, _: object) -> None:
        """Each of hundreds of statements would wait for the disk, and no one reads the file until it is whole."""
        files = connection.execute("PRAGMA database_list") if isinstance(connection, sqlite3.Connection) else ()
        if str(staged) in [file for *_, file in files]:
            connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")

    assert upgrade.callback  # of `mlflow db upgrade`
    event.listen(Pool, "connect", skip_syncs)
    try:
        upgrade.callback(f"sqlite:///{staged}")
    except Exception as error:  # a migration raises Alembic's, SQLAlchemy's or its own kinds
        cause = str(error).partition("\n")[0]  # the rest is its SQL
        raise StorageError(f"Cannot make MLflow's tables in {database}: {cause}") from None
    finally:
        event.remove(Pool, "connect", skip_syncs)


def _copy(source: Path, target: Path) -> None:
    """As one transaction, so other connections to either file see all of it or none."""
    try:
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
            original.backup(copy)
    except sqlite3.Error as error:
        raise StorageError(f"Cannot write to {target.parent}: {error}") from None


@cache
def _known_revisions() -> list[str]:
    migrations = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    return [script.revision for script in migrations.walk_revisions()]


def _revision_of(database: Path) -> str | None:
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
                return None
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot open {database}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{database} is damaged: {error}. {_how_to_rebuild(database)}") from None
    return row[0] if row else None


def _how_to_rebuild(database: Path) -> str:
    aside = f"{database}.{datetime.now():%Y%m%d-%H%M%S}.old"
    return (
        "To rebuild its runs and model versions from the storage, without what you changed in MLflow by hand:\n"
        f"  mv {shlex.quote(str(database))} {shlex.quote(aside)} && medsweep sync --all"
    )
