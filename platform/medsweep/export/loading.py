"""A registered model, as our own commands use it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mlflow
import numpy as np

from medsweep.console import quiet_mlflow
from medsweep.errors import StorageError
from medsweep.export.standalone import FORMAT_VERSION
from medsweep.storage.layout import SOURCE_FILE
from medsweep.storage.manifests import load_manifest
from medsweep_datasets.errors import InputError, require_known_format
from medsweep_datasets.registered import Kind
from medsweep_datasets.registered.migration import from_format_1
from medsweep_datasets.shards.manifest import OWN_DATA


@dataclass(frozen=True)
class LoadedModel:
    """A `RegisteredModel`, with where it came from."""

    id: str
    kind: Kind
    source: str  # the reader of its data
    data_digest: str
    earlier_data: Sequence[str]  # the digests of the other data sets behind it, by a warm start or a pretrained model
    data_name: str | None  # format 1 has neither this nor the sweep
    sweep: str | None
    config: dict[str, Any]
    settings: dict[str, Any]
    networks: Collection[str]
    wrapper: Any  # in place of MLflow's model, whose schema check is slow

    @property
    def can_decode(self) -> bool:
        return "decoder" in self.networks

    @property
    def can_synthesise(self) -> bool:
        return "synthesis" in self.networks

    def predict(self, model_input: Any, /) -> Any:
        return self.wrapper.predict(model_input)

    def predict_with_outcome(self, rows: Any, /) -> tuple[Any, Any]:
        return self.wrapper.predict_with_outcome(rows)

    def decode(self, latents: np.ndarray, /) -> np.ndarray:
        return self.wrapper.decode(latents)

    def synthesise(
        self, image: np.ndarray, spacing: np.ndarray, phases: Sequence[float], pathology: str | None = None
    ) -> dict[str, np.ndarray]:
        return self.wrapper.synthesise(image, spacing, phases, pathology)


def source_in(folder: Path) -> str | None:
    """That of the model's network, if it is a user's own."""
    files = (folder / "artifacts" / name for name in (SOURCE_FILE, "network.py"))
    return next((file.read_text(encoding="utf-8") for file in files if file.is_file()), None)


def load_model(folder: Path, sources: Collection[str]) -> LoadedModel:
    """The model in a local folder, in today's format. It must have been trained on the data of one of `sources`."""
    quiet_mlflow()
    try:
        about = mlflow.models.Model.load(folder)
    except Exception:  # whatever text is in that file
        raise InputError(f"{folder} is not a model's folder: its file MLmodel is missing or damaged.") from None
    # Checked before loading, since another tool's model may be a pickle.
    metadata = about.metadata or {}
    if metadata.get("source") not in (*sources, OWN_DATA):
        raise InputError(f"{folder} was not trained on {' or '.join(sources)}. Load it with mlflow.pyfunc.load_model.")
    require_known_format(str(folder), metadata.get("format_version"), FORMAT_VERSION)
    config, stored = (json.loads((folder / f"artifacts/{name}.json").read_bytes()) for name in ("config", "settings"))
    model = LoadedModel(
        id=str(about.model_uuid),
        kind=metadata.get("kind", "arrays"),
        source=metadata["source"],
        data_digest=metadata.get("data", ""),
        earlier_data=metadata.get("earlier_data", ()),
        data_name=metadata.get("data_name"),
        sweep=metadata.get("sweep"),
        config=config,
        settings=stored,
        networks=about.flavors["python_function"]["artifacts"].keys() - {"config", "settings", "source", "weights"},
        wrapper=mlflow.pyfunc.load_model(str(folder)).unwrap_python_model().wrapper,
    )
    if metadata["format_version"] > 1:
        return model
    try:
        manifest = load_manifest(model.data_digest)
    except StorageError:
        manifest = None
    kind, settings, wrapper = from_format_1(model.wrapper, config, stored, manifest)
    return replace(model, kind=kind, settings=settings, wrapper=wrapper)
