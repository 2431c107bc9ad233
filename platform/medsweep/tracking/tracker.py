import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from filelock import BaseFileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from medsweep import settings
from medsweep.console import quiet_mlflow
from medsweep.errors import StorageError, SweepError
from medsweep.storage.home import private_home, private_lock
from medsweep.tracking.database import follow_moved_artifacts, make_ready, sqlite_file
from medsweep_datasets import InputError
from medsweep_datasets.outputs import private_folder

TRACKER_ADVICE = (
    "Check MLFLOW_TRACKING_URI, and MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD if it has a login."
)
_SCHEMA_ADVICE = "If a newer MLflow has migrated that database, run `pip install --upgrade mlflow` here instead."


def is_outage(error: Exception) -> bool:
    """Whether trying again may help, as it does not after a refusal."""
    return not isinstance(error, MlflowException | InputError) or getattr(error, "error_code", "") in (
        "INTERNAL_ERROR",
        "TEMPORARILY_UNAVAILABLE",
        "REQUEST_LIMIT_EXCEEDED",
    )


def open_client() -> MlflowClient:
    quiet_mlflow()
    # MLflow's defaults hold a refused connection, or a silent server, for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    with _one_at_a_time():
        if database := sqlite_file(settings.tracking_uri()):
            make_ready(database)
        if database == settings.own_database():
            follow_moved_artifacts(database, settings.own_artifacts())
        return MlflowClient(settings.tracking_uri())


class Tracker:
    """A client and the sweep's experiment. A server that is down is no reason to wait, but a refusal is."""

    def __init__(self, default_experiment: str) -> None:
        self._name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default_experiment
        try:
            self.database = sqlite_file(settings.tracking_uri())
            self.client = open_client()
            _ = self.experiment_id
        except (InputError, StorageError):
            raise
        except Exception as error:  # each of MLflow's stores raises its own kinds
            if not (settings.has_server() and is_outage(error)):
                advice = _SCHEMA_ADVICE if "out-of-date database schema" in str(error) else TRACKER_ADVICE
                raise InputError(f"Cannot use MLflow at {settings.tracking_uri()}: {error}\n{advice}") from None

    @cached_property
    def experiment_id(self) -> str:
        with _one_at_a_time():
            experiment = self.client.get_experiment_by_name(self._name)
            if experiment is None:
                self._create()
                experiment = self.client.get_experiment_by_name(self._name)
        assert experiment
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {self._name} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
            )
        return experiment.experiment_id

    def _create(self) -> None:
        artifacts = None if settings.has_server() else _artifacts_beside_us()
        try:
            self.client.create_experiment(self._name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # a sweep on another machine was quicker
                raise


def _artifacts_beside_us() -> str:
    """With no server, MLflow would put them in the working directory, which a Ray job throws away."""
    if (storage := settings.storage()).startswith("s3://"):
        return f"{storage}/mlflow-artifacts"
    return private_folder(settings.own_artifacts()).as_uri()


def _one_at_a_time() -> BaseFileLock:
    """Two sweeps that meet a new SQLite file would both create its tables."""
    return private_lock(private_home() / "mlflow.lock")


@contextmanager
def reaching_mlflow() -> Iterator[None]:
    """For a command that has nothing to wait for: any failure of the tracker ends it, with a plain message."""
    try:
        yield
    except (InputError, SweepError):
        raise
    except Exception as error:  # each of MLflow's stores raises its own kinds
        raise SweepError(f"Cannot use MLflow at {settings.tracking_uri()}: {error}\n{TRACKER_ADVICE}") from None
