import os
from functools import cached_property

from filelock import BaseFileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from medsweep import settings
from medsweep.console import quiet_mlflow
from medsweep.storage.home import private_home, private_lock
from medsweep.tracking.database import follow_moved_artifacts, make_ready, sqlite_file
from medsweep.tracking.refusals import SweepRefused, unless_down
from medsweep_datasets.outputs import private_folder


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
    """A client, and the experiment for a sweep that it does not have yet. Making one asks nothing of a server."""

    def __init__(self, default_experiment: str) -> None:
        self.experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default_experiment
        with unless_down():
            self.database = sqlite_file(settings.tracking_uri())
            self.client = open_client()

    @cached_property
    def experiment_id(self) -> str:
        with _one_at_a_time():
            experiment = self.client.get_experiment_by_name(self.experiment_name)
            if experiment is None:
                self._create()
                experiment = self.client.get_experiment_by_name(self.experiment_name)
        assert experiment
        if experiment.lifecycle_stage != "active":
            raise deleted(experiment)
        return experiment.experiment_id

    def _create(self) -> None:
        artifacts = None if settings.has_server() else _artifacts_beside_us()
        try:
            self.client.create_experiment(
                self.experiment_name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # a sweep on another machine was quicker
                raise


def deleted(experiment: Experiment) -> SweepRefused:
    return SweepRefused(
        f"The MLflow experiment {experiment.name} is deleted. Set MLFLOW_EXPERIMENT_NAME to another name, or restore "
        f"it:\n  MLFLOW_TRACKING_URI={settings.tracking_uri()} mlflow experiments restore -x {experiment.experiment_id}"
    )


def _artifacts_beside_us() -> str:
    """With no server, MLflow would put them in the working directory, which a Ray job throws away."""
    if (storage := settings.storage()).startswith("s3://"):
        return f"{storage}/mlflow-artifacts"
    return private_folder(settings.own_artifacts()).as_uri()


def _one_at_a_time() -> BaseFileLock:
    """Two sweeps that meet a new SQLite file would both create its tables."""
    return private_lock(private_home() / "mlflow.lock")
