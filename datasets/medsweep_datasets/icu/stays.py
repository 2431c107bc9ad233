"""Reading prepared ICU shards."""

from dataclasses import dataclass, replace

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.outcome import Outcome, labels_in, outcome_of
from medsweep_datasets.icu.preprocessing import Grid, step_inputs
from medsweep_datasets.icu.scaling import rescale, scaling_of
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Split

_ROUNDING = 1e-6  # of a value that was scaled in float32 and back
KIND = "icu-series"


@dataclass(frozen=True)
class Stays:
    """A split's stays, end to end."""

    ids: list[str]  # of each stay's patient
    values: np.ndarray  # (steps, variables), scaled and filled
    observed: np.ndarray  # (steps, variables)
    lengths: np.ndarray  # (stays,)
    static: np.ndarray  # (stays, columns), scaled and filled
    labels: np.ndarray  # (stays,), or (steps,) for an outcome of each step. NaN where unknown.
    outcome: Outcome | None

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """All that is known at these steps: (...) -> (..., 2 × variables + columns). See `step_inputs`."""
        owners = self.starts.searchsorted(rows, side="right") - 1
        return step_inputs(self.values[rows], self.observed[rows], self.static[owners])

    @property
    def died(self) -> np.ndarray:
        """A yes-or-no outcome of each stay: 1, 0, or -1 if unknown."""
        require_binary_per_stay(self.outcome)
        return np.nan_to_num(self.labels, nan=-1).astype(np.int8)


def require_binary_per_stay(outcome: Outcome | None) -> None:
    if outcome and not outcome.is_binary_per_stay:
        raise InputError(f"`died` is a yes or no for each stay, which {outcome.name} is not. Use `labels`.")


def grid_of(data: Shards) -> Grid:
    """With the variables of a user's table as it spells them."""
    grid = Grid.from_dict(data.manifest.settings["grid"])
    spelled = zip(grid.variables, data.manifest.layout.get("variables", grid.names), strict=True)
    return replace(grid, variables=tuple(replace(variable, name=name) for variable, name in spelled))


def has_labels(data: Shards) -> bool:
    return outcome_of(data.manifest) is not None


def load_stays(data: Shards, split: Split) -> Stays:
    # Filled in place: joining the shards would hold the split twice.
    shape = (data.manifest.counts[split]["steps"], len(grid_of(data).variables))
    values, observed = np.empty(shape, np.float32), np.empty(shape, bool)
    parts, end = [], 0
    patients, places = data.manifest.splits[split], list[int]()
    for shard in data.read(split):
        start, end = end, end + len(shard["values"])
        values[start:end], observed[start:end] = shard["values"], shard["observed"]
        no_static = np.zeros((len(shard["lengths"]), 0), np.float32)
        parts.append((shard["lengths"], shard.get("static", no_static), labels_in(shard)))
        places.extend(shard.get("patient", ()))
    lengths, static, labels = map(np.concatenate, zip(*parts, strict=True))
    rescale(data, values, observed, lengths)
    ids = [patients[place] for place in places] or patients
    return Stays(ids, values, observed, lengths, static, labels, outcome_of(data.manifest))


def stays_of_split(data: Shards, split: Split) -> Stays:
    """As `load_stays`. Training keeps its split in memory anyway, so that one is shared, and must not be changed."""
    return data.cached(load_stays, split) if split == "train" else load_stays(data, split)


def to_raw_units(data: Shards, values: np.ndarray) -> np.ndarray:
    """Undo the scaling of (..., variables)."""
    grid, scaling = grid_of(data), scaling_of(data)
    raw = values * np.array(scaling["std"]) + np.array(scaling["mean"])
    logged = grid.columns_scaled_by("log")
    raw[..., logged] = np.expm1(raw[..., logged])
    # Rounding must not push a value on the edge of its range over it.
    return raw.clip(*grid.bounds)


def onto_edges(data: Shards, raw: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Moves values of `to_raw_units` that only rounding put outside another grid's range back onto its edge."""
    inside, scaling = raw.clip(low, high), scaling_of(data)
    slack = _ROUNDING * (abs(raw) + np.abs(scaling["mean"]))
    return np.where(abs(raw - inside) <= slack, inside, raw)
