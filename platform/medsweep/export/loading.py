"""A registered model, as our own commands use it."""

import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlflow
import numpy as np

from medsweep.console import quiet_mlflow
from medsweep.errors import StorageError
from medsweep.export.standalone import FORMAT_VERSION
from medsweep.storage.manifests import load_manifest
from medsweep_datasets.errors import InputError, require_known_format
from medsweep_datasets.registered import Kind


@dataclass(frozen=True)
class LoadedModel:
    """A `RegisteredModel`, with where it came from."""

    id: str
    kind: Kind
    source: str  # the reader of its data
    data_digest: str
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

    def decode(self, latents: np.ndarray, /) -> np.ndarray:
        return self.wrapper.decode(latents)

    def synthesise(
        self, image: np.ndarray, spacing: np.ndarray, phases: Sequence[float], pathology: str | None = None
    ) -> dict[str, np.ndarray]:
        return self.wrapper.synthesise(image, spacing, phases, pathology)


def load_model(folder: Path, sources: Collection[str]) -> LoadedModel:
    """The model in a local folder, in today's format. It must have been trained on the data of one of `sources`."""
    quiet_mlflow()
    try:
        about = mlflow.models.Model.load(folder)
    except Exception:  # whatever text is in that file
        raise InputError(f"{folder} is not a model's folder: its file MLmodel is missing or damaged.") from None
    # Checked before loading, since another tool's model may be a pickle.
    metadata = about.metadata or {}
    if metadata.get("source") not in sources:
        raise InputError(f"{folder} was not trained on {' or '.join(sources)}. Load it with mlflow.pyfunc.load_model.")
    require_known_format(str(folder), metadata.get("format_version"), FORMAT_VERSION)
    config, stored = (json.loads((folder / f"artifacts/{name}.json").read_bytes()) for name in ("config", "settings"))
    model = LoadedModel(
        id=str(about.model_uuid),
        kind=metadata.get("kind", "arrays"),
        source=metadata["source"],
        data_digest=metadata.get("data", ""),
        data_name=metadata.get("data_name"),
        sweep=metadata.get("sweep"),
        config=config,
        settings=stored,
        networks=about.flavors["python_function"]["artifacts"].keys() - {"config", "settings", "weights"},
        wrapper=mlflow.pyfunc.load_model(str(folder)).unwrap_python_model().wrapper,
    )
    return _from_format_1(model) if metadata["format_version"] == 1 else model


def _from_format_1(model: LoadedModel) -> LoadedModel:
    """Only its wrapper's class says what kind it is. It runs the code that it was stored with, so its outputs stay."""
    wrapper = model.wrapper
    match type(wrapper).__name__:
        case "LatentTrajectories":
            settings = _icu_settings_of_format_1(model)
            decode = partial(_decode_in_windows, wrapper.decoder, settings["window"])
            methods = SimpleNamespace(predict=wrapper.predict, decode=decode)
            return replace(model, kind="icu-series", settings=settings, wrapper=methods)
        case "Segmenter":
            return replace(model, kind="scans", settings={**model.settings, "pixel_range_mm": None})
        case "FrameLatents":
            return replace(model, kind="images")
    return model


def _decode_in_windows(decoder: Callable[[np.ndarray], np.ndarray], window: int, latents: np.ndarray) -> np.ndarray:
    """Format 1's decoder takes only whole windows, though it decodes each step alone."""
    count, steps, channels = latents.shape
    windows = np.pad(latents, ((0, 0), (0, -steps % window), (0, 0))).reshape(-1, window, channels)
    decoded = decoder(windows)
    return decoded.reshape(count, -1, decoded.shape[2])[:, :steps]


def _icu_settings_of_format_1(model: LoadedModel) -> dict[str, Any]:
    """It left its horizon and stage in its data's manifest, of which only its sweep's storage has a copy."""
    try:
        manifest = load_manifest(model.data_digest)
    except StorageError:
        manifest = None
    stored, scored_output = model.settings, None
    if "probe_hours" in model.config:
        hours = model.config["probe_hours"] or (manifest and manifest.settings["probe_hours"])
        horizon = hours and math.floor(round(hours * 60 / stored["grid"]["step_minutes"], 6))
    else:  # a user's module. With one output, it is taken to be scored as that format's example was.
        horizon = stored["window"]
        scored_output = {"column": "z0", "step": horizon - 1} if stored["latent_dim"] == 1 else None
    stage = re.search(r"Read HiRID's (\w+) stage", " ".join(manifest.notes)) if manifest else None
    return {
        **stored,
        "probe_steps": horizon,
        "scored_output": scored_output,
        "stage": stage and stage[1],
        "usual": None,
        "look_back": None,
        "is_causal": False,
    }
