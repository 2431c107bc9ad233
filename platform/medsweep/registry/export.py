"""Runs on a worker: builds the model, loads it back, checks its score and stores it."""

import json
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc

from medsweep.errors import SweepError
from medsweep.registry.bundle import model_source
from medsweep.registry.card import CARD_FILE
from medsweep.registry.networks import Networks, write_networks
from medsweep.registry.signature import input_form_of, signature
from medsweep.registry.standalone import FORMAT_VERSION, ArraysInArraysOut, load_wrapper
from medsweep.storage.layout import model_folder
from medsweep.tracking.tracker import quiet_mlflow
from medsweep.workers.actor import Workbench
from medsweep.workers.messages import Assignment
from medsweep_models import Inference

SCORE_TOLERANCE = 1e-3


def export_model(bench: Workbench, trial: Assignment, advertised: float) -> tuple[float, str]:
    """Returns the validation score of the model as loaded back, and what loading it needs."""
    quiet_mlflow()
    assert bench.recipe.inference
    inference = bench.recipe.inference(bench.trained(trial))
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mlflow")
        folder = Path(scratch, "model")
        manifest = bench.data.manifest
        metadata = {
            "format_version": FORMAT_VERSION,
            "kind": getattr(inference.wrapper, "kind", "arrays"),
            "sweep": bench.sweep.name,
            "source": manifest.settings.get("source"),
            "data": manifest.digest,
            "data_name": manifest.name,
        }
        networks = write_networks(inference, Path(scratch))
        _save(inference, networks, trial.config, metadata, folder)
        (folder / CARD_FILE).write_text(f"\n## Input and output\n\n{inference.card}", encoding="utf-8")

        loaded = mlflow.pyfunc.load_model(str(folder))
        reproduced = float(inference.rescore(loaded.predict).metrics[bench.objective.name])
        if not abs(reproduced - advertised) <= SCORE_TOLERANCE * max(1, abs(advertised)):
            raise SweepError(
                f"The exported model scores {reproduced:.5f} where the trial scored {advertised:.5f}, "
                "so it is not registered. Its wrapper and its training must preprocess alike."
            )
        for file in folder.rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                model_folder(bench.sweep, trial.trial).write(file.relative_to(folder).as_posix(), file.read_bytes())
    return reproduced, networks.needs


def _save(
    inference: Inference, networks: Networks, config: dict[str, Any], metadata: dict[str, Any], folder: Path
) -> None:
    parts = folder.parent
    artifacts = {**networks.artifacts, "config": parts / "config.json", "settings": parts / "settings.json"}
    artifacts["config"].write_text(json.dumps(config, indent=1), encoding="utf-8")
    artifacts["settings"].write_text(json.dumps(inference.settings, indent=1), encoding="utf-8")
    wrapper = inference.wrapper or ArraysInArraysOut
    example = inference.network_input.cpu().numpy() if inference.input_example is None else inference.input_example
    form = input_form_of(example, () if inference.wrapper else inference.dynamic_axes)
    (parts / "model.py").write_text(model_source(wrapper, form), encoding="utf-8")

    paths = {name: str(path) for name, path in artifacts.items()}
    output = load_wrapper(wrapper, paths).predict(example)
    mlflow.pyfunc.save_model(
        str(folder),
        python_model=str(parts / "model.py"),
        artifacts=paths,
        signature=signature(output),
        input_example=example,
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in networks.packages],  # less "+cpu"
        metadata={**metadata, "input": form},
    )
