"""The part of a registered model that MLflow calls. Models embed this file, and what it imports of ours."""

import json
import os
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.pyfunc import PythonModel, PythonModelContext

from medsweep.export.input_form import in_input_form

FORMAT_VERSION = 2


def _onnx_runner(path: str) -> Callable[..., np.ndarray]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if hasattr(os, "sched_getaffinity") and (cores := len(os.sched_getaffinity(0))) < (os.cpu_count() or 1):
        options.intra_op_num_threads = cores  # or it pins a thread to every core, the forbidden ones included
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def _torch_runner(source: str, weights: str) -> Callable[..., np.ndarray]:
    import safetensors.torch
    import torch

    network = runpy.run_path(source)["new_network"]().eval()  # under no module's name, which versions would share
    network.load_state_dict(safetensors.torch.load_file(weights))
    return torch.no_grad()(lambda *inputs: network(*map(torch.tensor, inputs)).numpy())


def network_runner(path: str, weights: str) -> Callable[..., np.ndarray]:
    return _onnx_runner(path) if path.endswith(".onnx") else _torch_runner(path, weights)


def load_wrapper(wrapper_type: type, artifacts: dict[str, str]) -> Any:
    settings = json.loads(Path(artifacts["settings"]).read_text(encoding="utf-8"))
    networks = {name: path for name, path in artifacts.items() if path.endswith((".onnx", ".py"))}
    runners = {name: network_runner(path, artifacts["weights"]) for name, path in networks.items()}
    return wrapper_type(runners.pop("network"), settings, **runners)


class ArraysInArraysOut:
    """The wrapper of a recipe that has none."""

    def __init__(self, run_network: Callable[[np.ndarray], np.ndarray], settings: dict[str, Any]) -> None:
        self.predict = run_network


class StandaloneModel(PythonModel):
    def __init__(self, wrapper_type: type, input_form: dict[str, Any]) -> None:
        self._wrapper_type, self._input_form = wrapper_type, input_form

    def load_context(self, context: PythonModelContext) -> None:
        self.wrapper = load_wrapper(self._wrapper_type, context.artifacts)

    # MLflow warns of a missing annotation and reads a schema from most. From this one it reads none.
    def predict(self, context: PythonModelContext, model_input: np.ndarray, params: dict | None = None) -> Any:
        return self.wrapper.predict(in_input_form(model_input, self._input_form), **(params or {}))
