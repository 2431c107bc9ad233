"""Finds out, by writing, whether a tracker will take a sweep's runs, files and model."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import unquote, urlsplit

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from medsweep import settings
from medsweep.console import say
from medsweep.journal.state import SweepState
from medsweep.plan.identity import suffixed
from medsweep.plan.provenance import user
from medsweep.tracking.copier import experiment_for, experiment_of
from medsweep.tracking.refusals import ADVICE_BY_STATUS, FORBIDDEN, TOO_LARGE, SweepRefused, http_status, unless_down
from medsweep.tracking.tracker import Tracker
from medsweep.tracking.versions import create_model
from medsweep_datasets import InputError
from medsweep_datasets.scratch import scratch_folder

_PROBE_TAG, _PROBE_FILE = "medsweep.version", ".medsweep-probe"
_PROBE_MB = 2  # over nginx's default limit


def checked_tracker(model_name: str, registers: bool, state: SweepState | None = None) -> Tracker:
    """Raises InputError if the tracker refuses what the sweep will write. A server that is down passes.

    `state` is None for a new sweep. On a server, this creates the registered model, so that no other user takes its
    name while the sweep trains.
    """
    if registers:
        _require_usable_registry()
    tracker = Tracker(model_name)
    with unless_down():
        if settings.has_server():
            _check_server(tracker, model_name, registers, state)
        else:
            experiment_for(tracker, state)
    return tracker


def _check_server(tracker: Tracker, model_name: str, registers: bool, state: SweepState | None) -> None:
    client, way_out = tracker.client, _way_out(model_name, registers, state, is_experiment=True)
    client.search_experiments(max_results=1)  # a refusal here is of the login, and no other name would help
    with _if_forbidden(f"the experiment {tracker.experiment_name}", way_out):
        if not (state and experiment_of(client, state)):  # a server may even forbid reading
            client.get_experiment_by_name(tracker.experiment_name)
    experiment = client.get_experiment(experiment_for(tracker, state))
    with _if_forbidden(f"the experiment {experiment.name}", way_out):
        client.set_experiment_tag(experiment.experiment_id, _PROBE_TAG, settings.VERSION)
    if registers and not _has_deleted_model(client, state):
        with _if_forbidden(f"the registered model {model_name}", _way_out(model_name, registers, state)):
            create_model(client, model_name)
            client.set_registered_model_tag(model_name, _PROBE_TAG, settings.VERSION)
    try:
        _upload_probe(experiment.artifact_location)
    except Exception as error:
        if http_status(error) != TOO_LARGE:
            raise
        say(f"MLflow takes no file of {_PROBE_MB} MB, so it may refuse the model. {ADVICE_BY_STATUS[TOO_LARGE]}")


def try_writes() -> None:
    """Make an experiment, a file and a registered model, and delete them. Raises what the tracker does."""
    _require_usable_registry()
    name = f"medsweep-doctor-{uuid.uuid4().hex[:8]}"
    tracker = Tracker(name)
    client, experiment = tracker.client, tracker.experiment_id
    with ExitStack() as on_exit:
        if tracker.experiment_name == name:  # and not the user's own
            on_exit.callback(client.delete_experiment, experiment)
        client.set_experiment_tag(experiment, _PROBE_TAG, settings.VERSION)
        _upload_probe(client.get_experiment(experiment).artifact_location)
        client.create_registered_model(name)
        client.delete_registered_model(name)


def _require_usable_registry() -> None:
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        if os.environ.get(variable, "").startswith("databricks"):
            raise InputError(
                "Databricks cannot register medsweep's models: Unity Catalog needs a signature of a model's input, "
                f"and MLflow's check of one quotes patients' rows. Unset {variable}, or set it to an MLflow server."
            )


def _has_deleted_model(client: MlflowClient, state: SweepState | None) -> bool:
    """Whether the sweep has registered a model that is not here, which a check must not bring back."""
    if not (state and state.registrations):
        return False
    return not client.search_registered_models(f"name = {state.created.model_name!r}")


def _upload_probe(location: str) -> None:
    files = get_artifact_repository(location, tracking_uri=settings.tracking_uri())
    with scratch_folder() as scratch:
        probe = scratch / _PROBE_FILE
        probe.write_bytes(bytes(_PROBE_MB * 10**6))
        files.log_artifact(str(probe))
    with suppress(Exception):  # deleting takes a higher permission, which a sweep does not need
        files.delete_artifacts(_PROBE_FILE)


@contextmanager
def _if_forbidden(what: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if http_status(error) != FORBIDDEN:
            raise
        raise SweepRefused(
            f"MLflow at {settings.tracking_uri()} does not let you write to {what}.\n{way_out}"
        ) from None


def _way_out(model_name: str, registers: bool, state: SweepState | None, is_experiment: bool = False) -> str:
    """How to share what another user owns, and how to get an experiment and a model of one's own."""
    ask = f"Ask its owner for EDIT permission{' on the experiment and the registered model' * registers}."
    login = unquote(urlsplit(settings.tracking_uri()).username or "") or user() or "own"
    suffix = "-" + re.sub(r"[^A-Za-z0-9]+", "_", login.partition("@")[0])[:20]
    own_name = suffixed(re.sub(r"[^A-Za-z0-9_.-]+", "_", model_name), suffix)
    changes = [f"--model-name {own_name}"] * registers
    if state and (registers or state.parent_run_id):  # a sweep keeps its experiment and its model's name
        if state.started and not state.started.trials:  # a comparison's cell cannot be named
            return ask
        changes.insert(0, f"--name {suffixed(state.created.name, suffix)}")
    ways = [f"add `{' '.join(changes)}` to the sweep's command"] * bool(changes)
    if is_experiment and (os.environ.get("MLFLOW_EXPERIMENT_NAME") or not registers):
        ways.append(f"set MLFLOW_EXPERIMENT_NAME={own_name}")
    return f"{ask} Or, to keep your work apart, {' and '.join(ways)}."
