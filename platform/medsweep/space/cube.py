"""A space as a unit cube, which is what searchers model: an axis for each range or choice, however it is nested."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from ray.tune.search.sample import Categorical, Domain

from medsweep.space.axes import Axis, Choice, Range, is_number, range_of
from medsweep.space.configs import Values
from medsweep.space.description import describe
from medsweep.space.per_channel import PerChannel
from medsweep_datasets import InputError

_ANCHORS = [0, 0.5, 1]  # the quantiles of a `PerChannel` that have an axis

Gates = list[tuple[int, list[Any]]]  # axes, and the values of each at which something applies


@dataclass(frozen=True)
class _Slot:
    """Stands where the space has a domain."""

    axis: int


class Cube:
    """A point has a place on every axis, and NaN where a configuration has none.

    A `PerChannel` has three axes, whatever its length: for its least, its median and its largest value.
    What has no axis, such as a `sample_from`, stays in the entries for Tune to draw, and `is_whole` is then False.
    """

    def __init__(self, entries: Mapping[str, Any], conditions: Mapping[str, Mapping[str, list[Any]]]) -> None:
        self.axes: list[Axis] = []
        self.is_whole = True
        self._gates: list[Gates] = []
        self._entries: Values = {}
        self._anchors: dict[str, slice] = {}
        for name, entry in entries.items():
            gates = [self._gate(self._entries[other], wanted) for other, wanted in conditions.get(name, {}).items()]
            if isinstance(entry, PerChannel):
                self._add_anchors(name, entry.domain, gates)
            else:
                self._entries[name] = self._parse(entry, gates)
        self.grid = [number for number, axis in enumerate(self.axes) if isinstance(axis, Choice) and axis.is_grid]

    @property
    def has_nested_choices(self) -> bool:
        return any(isinstance(axis, Choice) and _has_slot(axis.options) for axis in self.axes)

    def entries_at(self, point: np.ndarray) -> Values:
        """All but the `PerChannel`s."""
        return self._resolve(self._entries, point)

    def channels_at(self, point: np.ndarray, name: str, count: int) -> list[Any] | None:
        """Evenly spread between the anchors. None if their domain has no axis."""
        if (anchors := self._anchors.get(name)) is None:
            return None
        quantiles = np.linspace(0, 1, count) if count > 1 else [0.5]
        return [self._value(anchors.start, place) for place in np.interp(quantiles, _ANCHORS, np.sort(point[anchors]))]

    def random_channels(self, name: str, count: int, rng: np.random.Generator) -> list[Any]:
        if name not in self._anchors:
            return [self._entries[name]] * count
        return [self._value(self._anchors[name].start, place) for place in rng.random(count)]

    def on_grid(self, points: np.ndarray, cell: int | None) -> np.ndarray:
        """The points, moved to this cell of the grid. The first grid changes fastest."""
        points = points.copy()
        for number in self.grid if cell is not None else ():
            cell, position = divmod(cell or 0, int(self.axes[number].count))
            points[..., number] = self.axes[number].places(position)
        return points

    def every_point(self, most: int) -> Iterator[np.ndarray]:
        """Nothing, if there are more than `most`."""
        if math.prod(axis.count for axis in self.axes) <= most:
            yield from map(np.array, product(*(axis.every_place() for axis in self.axes)))

    def point_of(self, config: Mapping[str, Any]) -> np.ndarray:
        """A config of another space may lie outside the cube. For a number that is no option, the nearest stands."""
        point = np.full(len(self.axes), np.nan)
        self._locate_settings(config, point)
        return np.where(self.applying(point[None])[0], point, np.nan)

    def holds(self, settings: Mapping[str, Any]) -> bool:
        return self._locate_settings(settings, np.empty(len(self.axes)))

    def applying(self, points: np.ndarray) -> np.ndarray:
        """(points, axes): whether each axis has any effect there."""
        applies = np.ones(points.shape, bool)
        for number, gates in enumerate(self._gates):
            for other, wanted in gates:
                applies[:, number] &= applies[:, other] & np.isin(self.axes[other].values(points[:, other]), wanted)
        return applies

    def features(self, points: np.ndarray) -> np.ndarray:
        """(points, axes) -> (points, features), which are equal where the settings are."""
        points = np.where(self.applying(points), points, np.nan)
        for anchors in self._anchors.values():
            points[:, anchors] = np.sort(points[:, anchors])
        return np.hstack([axis.features(points[:, number]) for number, axis in enumerate(self.axes)])

    def _add(self, axis: Axis, gates: Gates) -> _Slot:
        self.axes.append(axis)
        self._gates.append(gates)
        return _Slot(len(self.axes) - 1)

    def _add_anchors(self, name: str, domain: Domain, gates: Gates) -> None:
        is_numbers = type(domain) is Categorical and all(map(is_number, domain.categories))
        if axis := Choice(sorted(describe(domain.categories))) if is_numbers else range_of(domain):  # type: ignore[attr-defined]
            first, *_ = [self._add(axis, gates) for _ in _ANCHORS]
            self._anchors[name] = slice(first.axis, len(self.axes))
        else:
            self._entries[name], self.is_whole = domain, False

    def _gate(self, slot: _Slot, wanted: list[Any]) -> tuple[int, list[Any]]:
        if isinstance(axis := self.axes[slot.axis], Range):
            return slot.axis, wanted
        plain = ((n, option) for n, option in enumerate(axis.options) if not _has_slot(option))
        return slot.axis, [n for n, option in plain if describe(option) in describe(wanted)]

    def _parse(self, entry: Any, gates: Gates) -> Any:
        is_grid = isinstance(entry, Mapping) and "grid_search" in entry
        if is_grid or type(entry) is Categorical:
            given, options = list(entry["grid_search"] if is_grid else entry.categories), list[Any]()
            if not given:
                raise InputError("The space has a choice with no options.")
            slot = self._add(Choice(options, is_grid), gates)
            options += [self._parse(option, [*gates, (slot.axis, [n])]) for n, option in enumerate(given)]
            return slot
        if axis := range_of(entry):
            return self._add(axis, gates)
        if isinstance(entry, Mapping):
            return {key: self._parse(item, gates) for key, item in entry.items()}
        if isinstance(entry, list | tuple):
            return [self._parse(item, gates) for item in entry]
        self.is_whole &= not isinstance(entry, Domain)
        return entry

    def _value(self, number: int, place: float) -> Any:
        axis = self.axes[number]
        return axis.options[axis.value(place)] if isinstance(axis, Choice) else axis.value(place)

    def _resolve(self, entry: Any, point: np.ndarray) -> Any:
        if isinstance(entry, _Slot):
            return self._resolve(self._value(entry.axis, point[entry.axis]), point)
        if isinstance(entry, dict):
            return {key: self._resolve(item, point) for key, item in entry.items()}
        return [self._resolve(item, point) for item in entry] if isinstance(entry, list) else entry

    def _locate_settings(self, settings: Mapping[str, Any], point: np.ndarray) -> bool:
        found = [
            self._locate(entry, settings[name], point) for name, entry in self._entries.items() if name in settings
        ]
        for name, anchors in self._anchors.items():
            places = []
            for value in values if isinstance(values := settings.get(name), list) else ():
                found.append(self._locate(_Slot(anchors.start), value, point))
                places.append(point[anchors.start])
            point[anchors] = np.quantile(places, _ANCHORS) if places else np.nan
        return all(found)

    def _locate(self, entry: Any, value: Any, point: np.ndarray) -> bool:
        """Write the value's places into the point. Returns whether the entry can give that value."""
        match entry, value:
            case _Slot(number), _:
                return self._locate_on_axis(number, value, point)
            case dict(), dict():
                found = [self._locate(item, value.get(key), point) for key, item in entry.items()]
            case list(), list() if len(entry) == len(value):
                found = [self._locate(*pair, point) for pair in zip(entry, value, strict=True)]
            case dict() | list(), _:
                return False
            case _:
                return isinstance(entry, Domain) or describe(entry) == value
        return all(found)

    def _locate_on_axis(self, number: int, value: Any, point: np.ndarray) -> bool:
        if isinstance(axis := self.axes[number], Range):
            point[number] = axis.places(value) if is_number(value) else np.nan
            return is_number(value) and axis.holds(value)
        if axis.is_ordered and is_number(value):
            nearest = int(np.abs(np.subtract(axis.options, value)).argmin())
            point[number] = axis.places(nearest)
            return bool(axis.options[nearest] == value)
        position = next((n for n, option in enumerate(axis.options) if self._locate(option, value, point)), None)
        point[number] = np.nan if position is None else axis.places(position)
        return position is not None


def _has_slot(entry: Any) -> bool:
    items = entry.values() if isinstance(entry, dict) else entry if isinstance(entry, list) else ()
    return isinstance(entry, _Slot) or any(map(_has_slot, items))
