"""New runs, written whole into a tracker's SQLite file. MLflow's client takes five transactions for each."""

import math
import sqlite3
import uuid
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag
from mlflow.environment_variables import MLFLOW_ENABLE_WORKSPACES
from mlflow.exceptions import MlflowException
from mlflow.utils import validation
from mlflow.utils.uri import append_to_uri_path

from medsweep.tracking.content import RunContent, milliseconds

_COLUMNS = {
    "runs": (
        *("run_uuid", "name", "source_type", "source_name", "entry_point_name", "user_id", "status", "start_time"),
        *("end_time", "source_version", "lifecycle_stage", "artifact_uri", "experiment_id", "deleted_time"),
    ),
    "tags": ("key", "value", "run_uuid"),
    "params": ("key", "value", "run_uuid"),
    "metrics": ("key", "value", "timestamp", "run_uuid", "step", "is_nan"),
    "latest_metrics": ("key", "value", "timestamp", "step", "is_nan", "run_uuid"),
}


def insert_runs(database: Path, experiment_id: str, runs: Sequence[RunContent]) -> list[str | None]:
    """Each run's id, or None where it is left to the client."""
    with closing(_connect(database)) as connection, connection:
        if not (artifacts := _knows_tables(connection) and _artifacts_of(connection, experiment_id)):
            return [None] * len(runs)
        ids = [uuid.uuid4().hex if _is_ordinary(run) else None for run in runs]
        rows = [_rows(run, id, experiment_id, artifacts) for run, id in zip(runs, ids, strict=True) if id]
        for table, columns in _COLUMNS.items():
            statement = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
            connection.executemany(statement, (row for of_a_run in rows for row in of_a_run[table]))
        return ids


def has_known_tables(database: Path) -> bool:
    """If MLflow's tables have changed, only its client may write to them."""
    with closing(_connect(database)) as connection:
        return _knows_tables(connection)


def _knows_tables(connection: sqlite3.Connection) -> bool:
    found = {table: tuple(row[1] for row in connection.execute(f"PRAGMA table_info({table})")) for table in _COLUMNS}
    return found == _COLUMNS and not MLFLOW_ENABLE_WORKSPACES.get()


def _connect(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{database.as_uri()}?mode=rw", 60, uri=True)


def _artifacts_of(connection: sqlite3.Connection, experiment_id: str) -> str | None:
    query = "SELECT artifact_location FROM experiments WHERE experiment_id = ? AND lifecycle_stage = 'active'"
    return next((location for (location,) in connection.execute(query, [int(experiment_id)])), None)


def _is_ordinary(run: RunContent) -> bool:
    """Whether MLflow would store all of it as it is."""
    params, tags = [Param(*item) for item in run.params.items()], [RunTag(*item) for item in run.tags.items()]
    one_of_each = list({metric.key: metric for metric in run.metrics}.values())
    try:
        _, valid_params, valid_tags = validation._validate_batch_log_data(one_of_each, params, tags)
    except (MlflowException, AttributeError, TypeError):  # the latter two if a later MLflow changes that function
        return False
    is_uncut = [one.value for one in (*valid_params, *valid_tags)] == [*run.params.values(), *run.tags.values()]
    return is_uncut and all(math.isfinite(metric.value) for metric in run.metrics)


def _rows(run: RunContent, id: str, experiment_id: str, artifacts: str) -> dict[str, list[tuple]]:
    """In the order of `_COLUMNS`."""
    user, ended = run.tags.get("mlflow.user", "unknown"), None if run.status == "RUNNING" else milliseconds(run.updated)
    about = (id, run.name, "UNKNOWN", "", "", user, run.status, milliseconds(run.started), ended, "", "active")
    points = dict.fromkeys((m.key, m.value, m.timestamp, id, m.step, 0) for m in run.metrics)
    latest = {metric.key: metric for metric in sorted(run.metrics, key=_recency)}
    return {
        "runs": [(*about, append_to_uri_path(artifacts, id, "artifacts"), int(experiment_id), None)],
        "tags": [(*item, id) for item in {**run.tags, "mlflow.runName": run.name}.items()],
        "params": [(*item, id) for item in run.params.items()],
        "metrics": list(points),
        "latest_metrics": [(m.key, m.value, m.timestamp, m.step, 0, id) for m in latest.values()],
    }


def _recency(metric: Metric) -> tuple[int, int, float]:
    return metric.step, metric.timestamp, metric.value
