"""What a tracker holds of one sweep, and deleting it."""

from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from medsweep import settings
from medsweep.journal.state import SweepState
from medsweep.tracking.champion import ORIGIN_TAG, is_original
from medsweep.tracking.copier import experiment_of, runs_of
from medsweep.tracking.leaderboard import view_tag
from medsweep.tracking.logged_model import logged_models


@dataclass(frozen=True)
class TrackedSweep:
    """`copies` are versions that a user made of its own. They share its files, so those then stay."""

    client: MlflowClient
    view: str
    runs: list[Run]
    models: list[LoggedModel]
    versions: list[ModelVersion]
    copies: list[ModelVersion]

    @classmethod
    def find(cls, client: MlflowClient, state: SweepState) -> "TrackedSweep":
        sweep_id, experiment = state.created.id, experiment_of(client, state)
        runs = list(runs_of(client, experiment, sweep_id)) if experiment else []
        models = logged_models(client, experiment, sweep_id) if experiment else []
        found = client.search_model_versions(f"tags.{ORIGIN_TAG} LIKE '{sweep_id}-%'")
        versions = [client.get_model_version(one.name, one.version) for one in found]  # with their aliases
        own, copies = ([one for one in versions if is_original(one) == side] for side in (True, False))
        return cls(client, view_tag(state), runs, models, own, copies)

    def describe(self) -> list[str]:
        lines = [f"{len(self.runs):,} runs at {settings.tracking_uri()}, with their files"] * bool(self.runs)
        for version in self.versions:
            aliases = "".join(f", and its alias {alias}" for alias in version.aliases)
            lines.append(f"models:/{version.name}/{version.version}{aliases}")
        return lines

    def delete(self) -> None:
        """MLflow keeps a deleted run's files, which with --log-examples are patients', so those go first."""
        client, shared = self.client, {copy.run_id for copy in self.copies}
        for version in self.versions:
            client.delete_model_version(version.name, version.version)
        for model in self.models:
            if model.source_run_id not in shared:
                _delete_files(model.artifact_location)
                client.delete_logged_model(model.model_id)
        for run in self.runs:
            _delete_files(run.info.artifact_uri, but="model" if run.info.run_id in shared else None)
            if run.info.lifecycle_stage == "active":
                client.delete_run(run.info.run_id)
        for experiment in {run.info.experiment_id for run in self.runs}:
            if (found := client.get_experiment(experiment)).lifecycle_stage == "active" and self.view in found.tags:
                client.delete_experiment_tag(experiment, self.view)


def _delete_files(uri: str, but: str | None = None) -> None:
    files = get_artifact_repository(uri, tracking_uri=settings.tracking_uri())
    for entry in files.list_artifacts(None):
        if entry.path != but:
            files.delete_artifacts(entry.path)
