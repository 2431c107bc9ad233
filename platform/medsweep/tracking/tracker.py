import logging
import os

from filelock import FileLock
from mlflow import MlflowClient

from medsweep import settings
from medsweep_datasets import InputError


def quiet_mlflow() -> None:
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)


def open_client() -> MlflowClient:
    quiet_mlflow()
    # MLflow's default retries hold a refused connection for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    settings.home().mkdir(parents=True, exist_ok=True)
    return MlflowClient(settings.tracking_uri())


class Tracker:
    """A client that is known to work, and the sweep's experiment."""

    def __init__(self, default_experiment: str) -> None:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default_experiment
        try:
            # Two sweeps that meet a new SQLite file would both create its tables.
            with FileLock(settings.home() / "mlflow.lock"):
                self.client = open_client()
                experiment = self.client.get_experiment_by_name(name) or self.client.get_experiment(self._create(name))
        except Exception as error:  # each of MLflow's stores raises its own kinds
            reason = f"Cannot use MLflow at {settings.tracking_uri()}: {error}"
            raise InputError(
                f"{settings.without_passwords(reason)}\nCheck MLFLOW_TRACKING_URI and its login."
            ) from None
        if experiment.lifecycle_stage != "active":
            raise InputError(f"The MLflow experiment {name} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME.")
        self.experiment_id: str = experiment.experiment_id

    def _create(self, name: str) -> str:
        # With no server, MLflow would put artifacts in the working directory, which a Ray job throws away.
        has_server = settings.tracking_uri().startswith(("http", "databricks"))
        artifacts = None if has_server else (settings.home() / "mlflow-artifacts").as_uri()
        return self.client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
