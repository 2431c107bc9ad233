import logging
import os
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from medsweep import settings
from medsweep_datasets import InputError

TRACKER_ADVICE = (
    "Check MLFLOW_TRACKING_URI, and MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD if it has a login."
)


def quiet_mlflow() -> None:
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # it would include a URI's password
    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)


def has_server() -> bool:
    return settings.tracking_uri().startswith(("http", "databricks"))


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
        if not settings.chosen_tracker() and not settings.own_database().exists():
            _create_database(settings.own_database())
        return MlflowClient(settings.tracking_uri())


class Tracker:
    """A client and the sweep's experiment. A server that is down is no reason to wait, but a refusal is."""

    def __init__(self, default_experiment: str) -> None:
        self._name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default_experiment
        try:
            self.client = open_client()
            _ = self.experiment_id
        except InputError:
            raise
        except Exception as error:  # each of MLflow's stores raises its own kinds
            if not (has_server() and is_outage(error)):
                raise InputError(f"Cannot use MLflow at {settings.tracking_uri()}: {error}\n{TRACKER_ADVICE}") from None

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
        # With no server, MLflow would put artifacts in the working directory, which a Ray job throws away.
        storage = settings.storage()
        beside_us = storage if storage.startswith("s3://") else settings.home().as_uri()
        artifacts = None if has_server() else f"{beside_us}/mlflow-artifacts"
        try:
            self.client.create_experiment(self._name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # a sweep on another machine was quicker
                raise


def _create_database(path: Path) -> None:
    """Whole or not at all. It takes seconds, and MLflow cannot open one that Ctrl-C has left half made."""
    with TemporaryDirectory(dir=path.parent) as scratch:
        staged = Path(scratch, path.name)
        MlflowClient(f"sqlite:///{staged}").search_experiments()
        if not path.exists():  # a client that is not ours takes no lock
            staged.replace(path)


def _one_at_a_time() -> FileLock:
    """Two sweeps that meet a new SQLite file would both create its tables."""
    return FileLock(settings.home() / "mlflow.lock")
