"""From what a user calls a model to its files. Only a registry's URI needs MLflow's database or server."""

import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from medsweep import settings
from medsweep.journal.status import read_state, sweep_names
from medsweep.storage.folder import Folder
from medsweep.storage.layout import model_folder, open_folder, storage_root, sweep_folder
from medsweep_datasets import InputError
from medsweep_datasets.scratch import folder_until_exit

if TYPE_CHECKING:
    from mlflow import MlflowClient

_REGISTRY_URI = re.compile(r"models:/(?P<name>[^/]+?)(?:/(?P<version>\w+)|@(?P<alias>[\w-]+))/?")
_ADVICE = "`medsweep list` shows each sweep's name and model."


def resolve_model(given: str) -> tuple[Path, str]:
    """A local folder with its files until the process ends, and its version. `given` is a URI, a sweep or a folder."""
    if given.startswith("s3://"):
        folder, label = _local_copy(open_folder(given)), given
    elif re.match(r"[\w-]{2,}:/", given):
        folder, label = _from_tracker(given)
    elif Path(given, "MLmodel").is_file():
        folder, label = Path(given), given
    elif given in sweep_names():
        folder, label = _from_sweep(given)
    else:
        raise InputError(f"{given} is not a model's URI, a model's folder or a sweep in {storage_root()}. {_ADVICE}")
    if not (folder / "MLmodel").is_file():
        raise InputError(f"{given} holds no model. {_ADVICE}")
    return folder, label


def _from_sweep(name: str) -> tuple[Path, str]:
    state = read_state(name)
    if not state.exported:
        raise InputError(f"The sweep {name} has no model. `medsweep status {name}` shows how far it is.")
    folder = _local_copy(model_folder(sweep_folder(name), state.exported.trial))
    return folder, state.model_uri or "an unregistered model"


def _from_tracker(uri: str) -> tuple[Path, str]:
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    from medsweep.tracking.tracker import open_client

    tracker = settings.tracking_uri()
    try:
        client, label, source = open_client(), uri, uri
        if parts := _REGISTRY_URI.fullmatch(uri):  # MLflow's own download would ask its default registry
            name, version = parts["name"], _version_of(client, **parts.groupdict())
            label, source = f"models:/{name}/{version}", client.get_model_version_download_uri(name, version)
        folder = download_artifacts(source, dst_path=str(folder_until_exit()), tracking_uri=tracker)
    except (MlflowException, OSError) as error:
        raise InputError(f"Cannot load {uri} from {tracker}: {error}\n{_ADVICE}") from None
    return Path(folder), label


def _version_of(client: "MlflowClient", name: str, version: str | None, alias: str | None) -> str:
    if alias:
        return str(client.get_model_version_by_alias(name, alias).version)
    assert version
    if version.isdigit():
        return version
    newest_of_each_stage = client.get_registered_model(name).latest_versions or []
    fitting = [int(v.version) for v in newest_of_each_stage if version.lower() in ("latest", v.current_stage.lower())]
    return str(max(fitting, default=version))


def _local_copy(model: Folder) -> Path:
    with model.local_copy() as copy:
        return Path(shutil.move(copy, folder_until_exit()))
