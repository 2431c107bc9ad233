"""A fitted head, as plain numbers. Registered models embed this file, so it has no torch or scikit-learn."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

FURTHEST = 5  # standard deviations. A typing slip counts for no more.
KNOTS = 16

_CASES_AT_ONCE = 1024
_LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Trees:
    """Complete binary trees. Node n leads to 2n + 1, or to 2n + 2 if its feature is over its threshold."""

    features: np.ndarray  # (trees, leaves - 1)
    thresholds: np.ndarray  # the same
    leaves: np.ndarray  # (trees, leaves)

    def leaf_of(self, x: np.ndarray) -> np.ndarray:
        """(cases, features) -> (cases, trees)."""
        trees, nodes = self.features.shape
        node, first = np.zeros((len(x), trees), np.int64), nodes * np.arange(trees)
        for _ in range(nodes.bit_length()):
            values = np.take_along_axis(x, self.features.take(first + node), axis=1)
            node = 2 * node + 1 + (values > self.thresholds.take(first + node))
        return node - nodes

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.leaves[np.arange(len(self.leaves)), self.leaf_of(x)].sum(1)


@dataclass(frozen=True)
class LastValue:
    """A variable's latest measurement in raw units, from its scaled one among the features."""

    name: str
    feature: int
    mean: float
    std: float
    is_logged: bool

    def __call__(self, features: np.ndarray) -> np.ndarray:
        unscaled = self.mean + self.std * features[:, self.feature].astype(np.float64)
        return np.expm1(unscaled) if self.is_logged else unscaled


@dataclass(frozen=True)
class Head:
    """Log-odds, or a number: o = start + w·x + b + trees(x), where x is the features, standardised and clipped.

    With the first of those, s, which is the time, calibration makes that o + c·(d, d·s, s, knots, 1), where d is o less
    `centre`. Through the knots goes a line that may bend at each doubling of the time, since the stays that are still
    going are ever other ones. The slope 1 + c·(1, s) stays above 0, so calibration never reverses a ranking.
    """

    mean: np.ndarray
    scale: np.ndarray  # 1 / the deviation, or 0 for a feature that too few patients have
    weights: np.ndarray
    intercept: float = 0
    trees: Trees | None = None
    start: LastValue | None = None
    centre: float = 0  # the log-odds of all training cases
    calibration: tuple[float, ...] = (0,) * (KNOTS + 4)
    is_never_negative: bool = False

    def standardise(self, features: np.ndarray) -> np.ndarray:
        return ((features - self.mean) * self.scale).clip(-FURTHEST, FURTHEST)

    def time_terms(self, features: np.ndarray) -> np.ndarray:
        """s and the knots."""
        log_steps = features[:, :1].astype(np.float64)
        time = ((log_steps - self.mean[0]) * self.scale[0]).clip(-FURTHEST, FURTHEST)
        return np.hstack([time, (1 - abs(log_steps / np.log(2) - np.arange(KNOTS))).clip(0)])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(cases, features) -> (cases,) in float64."""
        parts = np.split(features, range(_CASES_AT_ONCE, len(features), _CASES_AT_ONCE))
        return np.concatenate([self._outputs(part) for part in parts])

    def as_json(self) -> dict[str, Any]:
        return _as_json(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Head":
        arrays: dict[str, Any] = {name: np.array(stored[name], float) for name in ("mean", "scale", "weights")}
        trees = stored["trees"] and Trees(**{name: np.array(array) for name, array in stored["trees"].items()})
        return cls(**{**stored, **arrays, "trees": trees, "start": stored["start"] and LastValue(**stored["start"])})

    def _outputs(self, features: np.ndarray) -> np.ndarray:
        x = self.standardise(features)
        outputs = x @ self.weights + self.intercept
        outputs += (self.trees(x) if self.trees else 0) + (self.start(features) if self.start else 0)
        of_slope, of_level = np.split(np.array(self.calibration), [2])
        slope = np.maximum(1 + of_slope[0] + of_slope[1] * x[:, 0], _LEAST_SLOPE)
        outputs = (
            self.centre + slope * (outputs - self.centre) + self.time_terms(features) @ of_level[:-1] + of_level[-1]
        )
        return outputs.clip(0) if self.is_never_negative else outputs


def _as_json(value: Any) -> Any:
    if isinstance(value, Head | Trees | LastValue):
        return {field.name: _as_json(getattr(value, field.name)) for field in fields(value)}
    return value.tolist() if isinstance(value, np.ndarray) else value
