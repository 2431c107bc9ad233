"""A domain as a line from 0 to 1, along which a uniform place gives the domain's own distribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from ray.tune.search.sample import Float, Integer, LogUniform, Normal, Quantized, Uniform

from medsweep_datasets import InputError

_TAIL = 1e-4  # of a normal distribution, which is never drawn


@dataclass(frozen=True)
class Range:
    """For a normal scale, `low` is the mean and `high` is one deviation above it. A whole range leaves out `high`."""

    low: float
    high: float
    scale: Literal["linear", "log", "normal"]
    step: float = 0
    is_whole: bool = False

    def values(self, places: Any) -> Any:
        along = self._at(places)
        if self.is_whole:
            return np.floor(along / self.step) * self.step
        return (np.round(along / self.step) * self.step).round(12) if self.step else along

    def value(self, place: float) -> float:
        value = float(self.values(place))
        if self.scale != "normal":
            value = min(max(value, self.low), self.high - self.is_whole * self.step)
        return int(value) if self.is_whole else value

    def places(self, values: Any) -> Any:
        """Below 0 or above 1 for a value outside the range, and NaN for one that is off its scale."""
        centres = np.asarray(values, float) + self.is_whole * self.step / 2
        if self.scale == "log":
            return np.log(np.where(centres > 0, centres, np.nan) / self.low) / (math.log(self.high / self.low) or 1)
        shares = (centres - self.low) / (self.high - self.low or 1)
        return _normal().ndtr(shares) if self.scale == "normal" else shares

    def holds(self, value: float) -> bool:
        is_inside = self.scale == "normal" or self.low <= value <= self.high - self.is_whole * self.step
        return is_inside and (not self.step or math.isclose(value / self.step, round(value / self.step), abs_tol=1e-9))

    @property
    def count(self) -> float:
        is_finite = self.step and self.scale != "normal"
        return round((self.high - self.low) / self.step) + (not self.is_whole) if is_finite else math.inf

    def every_place(self) -> np.ndarray:
        return self.places(self.low + self.step * np.arange(self.count))

    def features(self, places: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.places(self.values(places)) if self.step else places, nan=0.5)[:, None]

    def _at(self, places: Any) -> Any:
        if self.scale == "log":
            return self.low * (self.high / self.low) ** places
        shares = _normal().ndtri(np.clip(places, _TAIL, 1 - _TAIL)) if self.scale == "normal" else places
        return self.low + (self.high - self.low) * shares


@dataclass(frozen=True)
class Choice:
    """Its values are its options' positions."""

    options: Sequence[Any]
    is_grid: bool = False

    def values(self, places: Any) -> Any:
        return np.minimum(np.floor(places * self.count), self.count - 1)

    def value(self, place: float) -> int:
        return min(int(place * self.count), self.count - 1)

    def places(self, values: Any) -> Any:
        return (np.asarray(values) + 0.5) / self.count

    @property
    def count(self) -> int:
        return len(self.options)

    @property
    def is_ordered(self) -> bool:
        return all(map(is_number, self.options))

    def every_place(self) -> np.ndarray:
        return self.places(np.arange(self.count))

    def features(self, places: np.ndarray) -> np.ndarray:
        """Numbers lie in their order on one column, and any two other options lie one apart."""
        if self.is_ordered:
            table = self.places(np.argsort(np.argsort(self.options)))[:, None]
        else:
            table = np.eye(self.count) / math.sqrt(2) if self.count > 2 else np.arange(self.count, dtype=float)[:, None]
        positions = np.nan_to_num(self.values(places), nan=self.count).astype(int)
        return np.vstack([table, table.mean(0)])[positions]


Axis = Range | Choice


def range_of(domain: Any) -> Range | None:
    """None for anything but Tune's own numbers with Tune's own samplers."""
    if type(domain) not in (Float, Integer):
        return None
    sampler, step, low, high = domain.get_sampler(), 0.0, domain.lower, domain.upper
    if isinstance(sampler, Quantized):
        step, sampler = sampler.q, sampler.sampler
    if type(sampler).__module__ != Float.__module__ or not isinstance(sampler, Uniform | LogUniform | Normal):
        return None
    if isinstance(sampler, Normal):
        return Range(sampler.mean, sampler.mean + sampler.sd, "normal", step)
    if is_whole := isinstance(domain, Integer):
        step = step or 1
        low, high = math.ceil(low / step) * step, (math.floor(high / step) + (step != 1)) * step
    if low > high or (is_whole and low == high):
        raise InputError(f"The space has a range from {domain.lower} to {domain.upper}, which holds no value.")
    return Range(low, high, "log" if isinstance(sampler, LogUniform) else "linear", step, is_whole)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def _normal() -> Any:
    from scipy import special  # late, since few spaces need it

    return special
