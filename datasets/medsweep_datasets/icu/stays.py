"""Reading prepared ICU shards."""

from dataclasses import dataclass, replace

import numpy as np

from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.scaling import rescale, scaling_of
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Split

KIND = "icu-series"
OUTCOMES = {"deaths": 1, "survivors": 0}  # each label, by its name in a manifest
UNKNOWN_OUTCOME = -1


@dataclass(frozen=True)
class Stays:
    """A split's stays, end to end."""

    ids: list[str]  # of each stay's patient
    values: np.ndarray  # (steps, variables), scaled and filled
    observed: np.ndarray  # (steps, variables)
    lengths: np.ndarray  # (stays,)
    died: np.ndarray  # (stays,): 1, 0 or UNKNOWN_OUTCOME

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths


def grid_of(data: Shards) -> Grid:
    """With the variables of a user's table as it spells them."""
    grid = Grid.from_dict(data.manifest.settings["grid"])
    spelled = zip(grid.variables, data.manifest.layout.get("variables", grid.names), strict=True)
    return replace(grid, variables=tuple(replace(variable, name=name) for variable, name in spelled))


def has_labels(data: Shards) -> bool:
    return any(counts.get("deaths") or counts.get("survivors") for counts in data.manifest.counts.values())


def load_stays(data: Shards, split: Split) -> Stays:
    # Filled in place: joining the shards would hold the split twice.
    shape = (data.manifest.counts[split]["steps"], len(grid_of(data).variables))
    values, observed = np.empty(shape, np.float32), np.empty(shape, bool)
    lengths, died, end = [], [], 0
    patients, places = data.manifest.splits[split], list[int]()
    for shard in data.read(split):
        start, end = end, end + len(shard["values"])
        values[start:end], observed[start:end] = shard["values"], shard["observed"]
        lengths.append(shard["lengths"])
        died.append(shard["died"])
        places.extend(shard.get("patient", ()))
    rescale(data, values, observed, np.concatenate(lengths))
    ids = [patients[place] for place in places] or patients
    return Stays(ids, values, observed, np.concatenate(lengths), np.concatenate(died))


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
