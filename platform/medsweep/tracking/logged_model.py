"""The winner as one of MLflow's logged models, which its runs link to and the registry points to."""

import json
import re

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelInput, LoggedModelOutput, LoggedModelStatus
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS

from medsweep.journal.state import SweepState
from medsweep.storage.folder import Folder
from medsweep.tracking.content import parameters
from medsweep.tracking.copier import stored_run
from medsweep.tracking.sweep_run import data_input

_SWEEP_TAG = "medsweep_sweep_id"


def log_model(client: MlflowClient, state: SweepState, model: Folder, run_id: str) -> LoggedModel:
    """Safe to repeat. `run_id` is the winning trial's run in this tracker."""
    assert state.chosen
    trial, experiment = state.trials[state.chosen.model_trial], client.get_run(run_id).info.experiment_id
    known = (one for one in logged_models(client, experiment, state.created.id) if one.source_run_id == run_id)
    tags = {_SWEEP_TAG: state.created.id, "sweep": state.created.name, "trial": trial.id}
    logged = next(known, None) or client.create_logged_model(
        experiment, "model", run_id, tags, dict(parameters(trial.settings))
    )
    if logged.status != LoggedModelStatus.READY:
        with model.local_copy() as folder:
            client.log_model_artifacts(logged.model_id, str(folder))
        client.finalize_logged_model(logged.model_id, "READY")
    return logged


def link_model(client: MlflowClient, state: SweepState, logged: LoggedModel, version: ModelVersion) -> None:
    """To its version, its trial's run and the sweep's run."""
    # MLflow sets this tag itself, but not for a version of release 0.1.0, and also for numbers that were used up.
    versions = json.dumps([{"name": version.name, "version": int(version.version)}])
    client.set_logged_model_tags(logged.model_id, {MLFLOW_MODEL_VERSIONS: versions})
    trials_run = client.get_run(str(logged.source_run_id))
    for run in (trials_run, stored_run(client, trials_run.data.tags.get("mlflow.parentRunId"))):
        outputs = [output.model_id for output in run.outputs.model_outputs] if run and run.outputs else []
        if run and run.info.lifecycle_stage == "active" and logged.model_id not in outputs:
            client.log_inputs(run.info.run_id, [data_input(state)], _pretrained_input(client, state))
            client.log_outputs(run.info.run_id, [LoggedModelOutput(logged.model_id, step=0)])


def _pretrained_input(client: MlflowClient, state: SweepState) -> list[LoggedModelInput]:
    """Empty unless the sweep started from a version that this tracker has."""
    if not (uri := re.match(r"models:/(.+)/(\d+) ", state.pretrained or "")):
        return []
    try:
        run_id = client.get_model_version(*uri.groups()).run_id  # a SQL registry does not keep its model's id
        outputs = client.get_run(run_id).outputs if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return []
    return [LoggedModelInput(output.model_id) for output in outputs.model_outputs] if outputs else []


def logged_models(client: MlflowClient, experiment_id: str, sweep_id: str) -> list[LoggedModel]:
    return client.search_logged_models([experiment_id], f"tags.{_SWEEP_TAG} = '{sweep_id}'")
