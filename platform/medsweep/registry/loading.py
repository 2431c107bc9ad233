"""A registered model, as our own commands use it."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow

from medsweep import settings
from medsweep.registry.standalone import FORMAT_VERSION, ArraysInArraysOut
from medsweep.tracking.tracker import quiet_mlflow
from medsweep_datasets.errors import InputError, require_known_format


@dataclass(frozen=True)
class LoadedModel:
    id: str
    source: str  # the reader of its data
    data_digest: str
    wrapper: Any  # in place of MLflow's model, whose schema check is slow and whose errors quote the rows
    config: dict[str, Any]
    settings: dict[str, Any]

    @property
    def takes_arrays(self) -> bool:
        return type(self.wrapper).__name__ == ArraysInArraysOut.__name__  # the model has its own copy of the class


def load_registered(model_uri: str, sources: Collection[str]) -> LoadedModel:
    quiet_mlflow()
    settings.home().mkdir(parents=True, exist_ok=True)
    mlflow.set_tracking_uri(settings.tracking_uri())
    try:
        folder = mlflow.artifacts.download_artifacts(model_uri)
        about = mlflow.models.Model.load(folder)
    except (mlflow.exceptions.MlflowException, OSError) as error:
        raise InputError(
            f"Cannot load {model_uri} from {settings.tracking_uri()}: {error}\n"
            "`medsweep list` shows each sweep's model."
        ) from None
    # Checked before loading, since another tool's model may be a pickle.
    metadata = about.metadata or {}
    if metadata.get("source") not in sources:
        raise InputError(
            f"{model_uri} was not trained on {' or '.join(sources)}. Load it with mlflow.pyfunc.load_model."
        )
    require_known_format(model_uri, metadata.get("format_version"), FORMAT_VERSION)
    wrapper = mlflow.pyfunc.load_model(folder).unwrap_python_model().wrapper
    stored = (json.loads(Path(folder, f"artifacts/{name}.json").read_bytes()) for name in ("config", "settings"))
    return LoadedModel(str(about.model_uuid), metadata["source"], metadata.get("data", ""), wrapper, *stored)
