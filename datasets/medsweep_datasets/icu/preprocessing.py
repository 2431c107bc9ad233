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
            values = values.astype(np.float32, order="C")
        low, high = self.bounds
        values[(values < low) | (values > high)] = np.nan
        return values

    def step_of(self, minutes: np.ndarray) -> np.ndarray:
        position = minutes / self.step_minutes
        return (np.floor(position) if self.closed == "left" else np.maximum(np.ceil(position) - 1, 0)).astype(np.int64)

    def place(self, minutes: np.ndarray, measurements: np.ndarray) -> np.ndarray:
        """(steps, variables): each step's mean, logged where the variable asks for it, or NaN."""
        return self.place_at(self.step_of(minutes), measurements)

    def place_at(self, steps: np.ndarray, measurements: np.ndarray) -> np.ndarray:
        """As `place`, given each row's step."""
        shape = (max(int(steps.max()) + 1, self.min_steps), len(self.variables))
        present = np.flatnonzero(~np.isnan(measurements))
        cells = (steps[:, None] * shape[1] + np.arange(shape[1])).take(present)
        totals = np.bincount(cells, measurements.take(present), minlength=shape[0] * shape[1])
        with np.errstate(invalid="ignore"):
            gridded = (totals / np.bincount(cells, minlength=len(totals))).reshape(shape)
        logged = self.columns_scaled_by("log")
        gridded[:, logged] = np.log1p(gridded[:, logged])
        return gridded.astype(np.float32)


def scale_and_fill(
    gridded: np.ndarray, mean: list[float], std: list[float], firsts: np.ndarray | int = 0
) -> np.ndarray:
    """Standardise, then hold each value until the next. Before the first, a variable is 0: its mean.

    Stays may lie end to end, from the steps `firsts`.
    """
    scaled = (gridded - np.array(mean, np.float32)) / np.array(std, np.float32)
    missing = np.isnan(scaled)
    if not missing.any():
        return scaled
    scaled[firsts], missing[firsts] = np.nan_to_num(scaled[firsts]), False
    latest = np.maximum.accumulate(np.arange(scaled.size).reshape(scaled.shape) * ~missing, axis=0)
    return np.nan_to_num(scaled.take(latest), copy=False)


def step_inputs(values: np.ndarray, observed: np.ndarray, static: np.ndarray) -> np.ndarray:
    """What an encoder is given at each step: the filled values, whether each was measured, and static inputs."""
    static = np.broadcast_to(static, (*values.shape[:-1], static.shape[-1]))
    return np.concatenate([values, observed, static], axis=-1, dtype=np.float32)
