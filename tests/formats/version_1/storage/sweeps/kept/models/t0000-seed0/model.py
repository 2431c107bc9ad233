"""From a stay's raw rows to a model's input: grid, scale, fill.

Registered models embed this file, so it imports only NumPy and the standard library.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

MAX_STAY_DAYS = 366
MAX_MINUTE = MAX_STAY_DAYS * 24 * 60
MAX_LONG_STEPS = 4000


def longest_stay_minutes(step_minutes: int) -> int:
    """A year or, where steps are long, as in follow-up by the day or week, thousands of them."""
    return max(MAX_MINUTE, MAX_LONG_STEPS * step_minutes)


@dataclass(frozen=True)
class Variable:
    """A value outside [low, high] cannot be a measurement. "log" standardises ln(1 + value)."""

    name: str
    unit: str
    low: float = -1e9
    high: float = 1e9
    scale: Literal["standard", "log", "none"] = "standard"


@dataclass(frozen=True)
class Grid:
    """Steps of equal length from admission. A value on a boundary joins the step that is `closed` there."""

    variables: tuple[Variable, ...]
    step_minutes: int
    closed: Literal["left", "right"] = "left"
    min_steps: int = 1

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Grid":
        return cls(**{**fields, "variables": tuple(Variable(**variable) for variable in fields["variables"])})

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([(variable.low, variable.high) for variable in self.variables], np.float32).T
        return low, high

    def columns_scaled_by(self, scale: str) -> np.ndarray:
        return np.array([variable.scale == scale for variable in self.variables])

    def measurements(self, values: np.ndarray) -> np.ndarray:
        """(rows, variables) in float32, whatever the file's width, with NaN for impossible values."""
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
        low, high = self.bounds
        return np.where((values >= low) & (values <= high), values, np.float32(np.nan))

    def place(self, minutes: np.ndarray, measurements: np.ndarray) -> np.ndarray:
        """(steps, variables): each step's mean, logged where the variable asks for it, or NaN."""
        position = minutes / self.step_minutes
        steps = np.floor(position) if self.closed == "left" else np.maximum(np.ceil(position) - 1, 0)
        shape = (max(int(steps.max()) + 1, self.min_steps), len(self.variables))
        present = ~np.isnan(measurements)
        cells = (steps.astype(np.int64)[:, None] * shape[1] + np.arange(shape[1]))[present]
        totals = np.bincount(cells, measurements[present], minlength=shape[0] * shape[1])
        with np.errstate(invalid="ignore"):
            gridded = (totals / np.bincount(cells, minlength=len(totals))).reshape(shape)
        logged = self.columns_scaled_by("log")
        gridded[:, logged] = np.log1p(gridded[:, logged])
        return gridded.astype(np.float32)


def scale_and_fill(gridded: np.ndarray, mean: list[float], std: list[float]) -> np.ndarray:
    """Standardise, then hold each value until the next. Before the first, a variable is 0: its mean."""
    scaled = (gridded - np.array(mean, np.float32)) / np.array(std, np.float32)
    missing = np.isnan(scaled)
    if not missing.any():
        return scaled
    latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(scaled))[:, None]), axis=0)
    return np.nan_to_num(np.take_along_axis(scaled, latest, axis=0))


"""A registered DGP-VAE: raw rows in, latents out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd


WINDOWS_AT_ONCE = 512
MAX_STEPS_IN_ALL = 50_000_000

RunNetwork = Callable[[np.ndarray], np.ndarray]


class LatentTrajectories:
    def __init__(self, run_network: RunNetwork, settings: dict[str, Any], decoder: RunNetwork | None = None) -> None:
        self._encode, self.decoder = run_network, decoder
        self.columns = settings["columns"]  # of the user's training table, if there was one
        self.grid = Grid.from_dict(settings["grid"])
        self._scaling = settings["scaling"]
        self._window = settings["window"]
        self._channels = [f"z{channel}" for channel in range(settings["latent_dim"])]

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One row for each step of each stay, with stays in the order in which they first appear."""
        if rows["stay"].isna().any():
            raise ValueError("Column stay has empty cells.")
        minutes, longest = _numbers(rows, "minute"), longest_stay_minutes(self.grid.step_minutes)
        if not ((minutes >= 0) & (minutes <= longest)).all():
            raise ValueError(f"Column minute must count from admission, from 0 up to {longest // (24 * 60):,} days.")
        values = self.grid.measurements(np.column_stack([_numbers(rows, name) for name in self.grid.names]))
        stay_of_row, stays = pd.factorize(rows["stay"])
        by_stay = pd.Series(minutes).groupby(stay_of_row)
        if by_stay.max().sum() / self.grid.step_minutes > MAX_STEPS_IN_ALL:
            raise ValueError(f"These stays span over {MAX_STEPS_IN_ALL:,} steps. Check column minute, or send fewer.")

        rows_of = by_stay.indices
        latents = [self._latents(minutes[rows_of[stay]], values[rows_of[stay]]) for stay in range(len(stays))]
        lengths = np.array([len(stay) for stay in latents], np.int64)
        steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        nothing = np.empty((0, len(self._channels)), np.float32)
        table = pd.DataFrame(np.concatenate([nothing, *latents]), columns=self._channels)
        table.insert(0, "stay", stays.repeat(lengths))
        table.insert(1, "minute", steps * self.grid.step_minutes)
        return table

    def _latents(self, minutes: np.ndarray, values: np.ndarray) -> np.ndarray:
        inputs = scale_and_fill(self.grid.place(minutes, values), **self._scaling)
        # Zeros are the convolution's own padding, so the last window reads as a shorter one.
        windows = np.pad(inputs, ((0, -len(inputs) % self._window), (0, 0))).reshape(-1, self._window, inputs.shape[1])
        batches = np.split(windows, range(WINDOWS_AT_ONCE, len(windows), WINDOWS_AT_ONCE))
        return np.concatenate([self._encode(batch) for batch in batches]).reshape(-1, len(self._channels))[
            : len(inputs)
        ]


def _numbers(rows: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(rows[name], errors="coerce")
    wrong = numbers.isna() & rows[name].notna()
    # The message holds no value: it may end up in a server's log.
    if rows[name].dtype.kind in "mM" or wrong.any():
        raise ValueError(f"Column {name} must hold plain numbers, and row {wrong.argmax() + 1} does not.")
    return numbers.to_numpy(np.float64, na_value=np.nan)


"""The part of a registered model that MLflow calls. Models embed this file, so it imports nothing of ours."""

import json
import os
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.pyfunc import PythonModel, PythonModelContext

FORMAT_VERSION = 1


def _onnx_runner(path: str) -> Callable[..., np.ndarray]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def _torch_runner(source: str, weights: str) -> Callable[..., np.ndarray]:
    import safetensors.torch
    import torch

    network = runpy.run_path(source)["new_network"]().eval()  # under no module's name, which versions would share
    network.load_state_dict(safetensors.torch.load_file(weights))
    return torch.no_grad()(lambda inputs: network(torch.tensor(inputs)).numpy())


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
    def __init__(self, wrapper_type: type) -> None:
        self._wrapper_type = wrapper_type

    def load_context(self, context: PythonModelContext) -> None:
        self.wrapper = load_wrapper(self._wrapper_type, context.artifacts)

    # MLflow warns of a missing annotation and reads a schema from most. From this one it reads none.
    def predict(self, context: PythonModelContext, model_input: np.ndarray, params: dict | None = None) -> Any:
        return self.wrapper.predict(model_input)


import mlflow

mlflow.models.set_model(StandaloneModel(LatentTrajectories))
