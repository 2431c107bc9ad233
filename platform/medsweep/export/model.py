"""Builds the model, loads it back, checks its score and stores it."""

import json
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc

from medsweep.console import quiet_mlflow
from medsweep.errors import SweepError
from medsweep.export.bundle import model_source
from medsweep.export.networks import Networks, write_networks
from medsweep.export.signature import input_form_of, signature
from medsweep.export.standalone import FORMAT_VERSION, ArraysInArraysOut, load_wrapper
from medsweep.export.user_code import names_patients, without_secrets
from medsweep.settings import variables
from medsweep.storage.folder import Folder
from medsweep.storage.layout import model_folder
from medsweep_datasets.scratch import scratch_folder
from medsweep_datasets.shards.manifest import Manifest
from medsweep_models import Inference
from medsweep_models.protocols.inference import SCORE_TOLERANCE


def export_model(
    inference: Inference,
    config: dict[str, Any],
    manifest: Manifest,
    sweep: Folder,
    trial: str,
    objective: str,
    advertised: float,
    earlier_data: Sequence[str],
    script: str = "",
    pretrained: str | None = None,
) -> tuple[float, str, str]:
    """Returns the validation score of the model as loaded back, what loading it needs, and the end of its card."""
    quiet_mlflow()
    with scratch_folder() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mlflow")
        folder = scratch / "model"
        metadata = {
            "format_version": FORMAT_VERSION,
            "kind": getattr(inference.wrapper, "kind", "arrays"),
            "sweep": sweep.name,
            "source": manifest.settings.get("source"),
            "data": manifest.digest,
            "data_name": manifest.name,
            "earlier_data": list(earlier_data),
            **({"pretrained": pretrained} if pretrained else {}),
        }
        networks, source = write_networks(inference, Path(scratch)), inference.source or ""
        if names_patients(source, manifest) or without_secrets(source) != source:
            networks.artifacts.pop("source", None)
        with variables({"MLFLOW_UV_AUTO_DETECT": "false"}):  # or it copies the user's uv.lock, with private sources
            _save(inference, networks, config, metadata, folder, script)

        loaded = mlflow.pyfunc.load_model(str(folder))
        reproduced = float(inference.rescore(loaded.predict).metrics[objective])
        if not abs(reproduced - advertised) <= SCORE_TOLERANCE * max(1, abs(advertised)):
            raise SweepError(
                f"The exported model scores {reproduced:.5f} where the trial scored {advertised:.5f}, "
                "so it is not registered. Its wrapper and its training must preprocess alike."
            )
        for file in folder.rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                model_folder(sweep, trial).write(file.relative_to(folder).as_posix(), file.read_bytes())
    return reproduced, networks.needs, f"\n## Input and output\n\n{inference.card}"


def _save(
    inference: Inference,
    networks: Networks,
    config: dict[str, Any],
    metadata: dict[str, Any],
    folder: Path,
    script: str,
) -> None:
    parts = folder.parent
    artifacts = {**networks.artifacts, "config": parts / "config.json", "settings": parts / "settings.json"}
    artifacts["config"].write_text(json.dumps(config, indent=1), encoding="utf-8")
    artifacts["settings"].write_text(json.dumps(inference.settings, indent=1), encoding="utf-8")
    wrapper = inference.wrapper or ArraysInArraysOut
    made_up, free_axes = inference.inputs[0]
    example = made_up.cpu().numpy() if inference.input_example is None else inference.input_example
    form = input_form_of(example, () if inference.wrapper else free_axes, inference.optional_columns)
    (parts / "model.py").write_text(model_source(wrapper, form, script), encoding="utf-8")

    paths = {name: str(path) for name, path in artifacts.items()}
    output = load_wrapper(wrapper, paths).predict(example)
    mlflow.pyfunc.save_model(
        str(folder),
        python_model=str(parts / "model.py"),
        artifacts=paths,
        signature=signature(output, inference.params),
        input_example=example,
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in networks.packages],  # less "+cpu"
        metadata={**metadata, "input": form},
    )
