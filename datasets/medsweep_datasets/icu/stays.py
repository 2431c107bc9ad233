"""Reading prepared ICU shards."""

from dataclasses import dataclass

import numpy as np

from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.shards.manifest import Split
from medsweep_datasets.shards.reader import Shards

KIND = "icu-series"
UNKNOWN_OUTCOME = -1


@dataclass(frozen=True)
class Stays:
    """A split's stays, end to end."""

    ids: list[str]
    values: np.ndarray  # (steps, variables), scaled and filled
    observed: np.ndarray  # (steps, variables)
    lengths: np.ndarray  # (stays,)
    died: np.ndarray  # (stays,): 1, 0 or UNKNOWN_OUTCOME

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths


def grid_of(data: Shards) -> Grid:
    return Grid.from_dict(data.manifest.settings["grid"])


def load_stays(data: Shards, split: Split) -> Stays:
    # Filled in place: joining the shards would hold the split twice.
    shape = (data.manifest.counts[split]["steps"], len(grid_of(data).variables))
    values, observed = np.empty(shape, np.float32), np.empty(shape, bool)
    lengths, died, end = [], [], 0
    for shard in data.read(split):
        start, end = end, end + len(shard["values"])
        values[start:end], observed[start:end] = shard["values"], shard["observed"]
        lengths.append(shard["lengths"])
        died.append(shard["died"])
    return Stays(data.manifest.splits[split], values, observed, np.concatenate(lengths), np.concatenate(died))


def to_raw_units(data: Shards, values: np.ndarray) -> np.ndarray:
    """Undo the scaling of (..., variables)."""
    grid, scaling = grid_of(data), data.manifest.scaling
    raw = values * np.array(scaling["std"]) + np.array(scaling["mean"])
    logged = grid.columns_scaled_by("log")
    raw[..., logged] = np.expm1(raw[..., logged])
    # Rounding must not push a value on the edge of its range over it.
    return raw.clip(*grid.bounds)
