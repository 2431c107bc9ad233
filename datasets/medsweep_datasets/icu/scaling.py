"""Each variable's mean and deviation. Models store them, so none may come from the values of a few patients."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.shards.loading import Shards

FEWEST_PATIENTS = 10

Scaling = dict[str, list[float]]  # "mean" and "std"


def fit_scaling(grid: Grid, patients: Iterable[Iterable[np.ndarray]]) -> tuple[Scaling, np.ndarray]:
    """The mean and population deviation of each variable's observed steps, and whether each variable is too rare.

    `patients` has each patient's gridded stays, with NaN where nothing was measured.
    """
    count, total, squares, measured_in = np.zeros((4, len(grid.variables)))
    for stays in patients:
        before = count.copy()
        for gridded in stays:
            missing = np.isnan(gridded)
            values = np.where(missing, 0, gridded).astype(np.float64)
            count += (~missing).sum(axis=0)
            total += values.sum(axis=0)
            squares += (values**2).sum(axis=0)
        measured_in += count > before
    mean = total / np.maximum(count, 1)
    std = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    is_rare = measured_in < FEWEST_PATIENTS
    return _stored(grid, mean, np.where(std <= 1e-5 * np.abs(mean), 1, std), is_rare), is_rare


def scaling_of(data: Shards) -> Scaling:
    """That of the values that `load_stays` gives, and so the one for a model to store."""
    # Only shards that record no stay lengths were written with no regard for rare variables.
    return data.manifest.scaling if data.manifest.stay_lengths else data.cached(_migrated_scaling)


def rescale(data: Shards, values: np.ndarray, observed: np.ndarray, lengths: np.ndarray) -> None:
    """Bring a split's values, in place, from the scaling of its shards to `scaling_of(data)`."""
    stored, new = (np.array([scaling["mean"], scaling["std"]]) for scaling in (data.manifest.scaling, scaling_of(data)))
    for column in np.flatnonzero((stored != new).any(axis=0)):
        (old_mean, old_std), (mean, std) = stored[:, column], new[:, column]
        # Before its first measurement in a stay, a variable is 0 in any scaling.
        stays = np.split(observed[:, column], np.cumsum(lengths)[:-1])
        is_known = np.concatenate([np.maximum.accumulate(stay) for stay in stays])
        values[is_known, column] = (values[is_known, column] * old_std + old_mean - mean) / std


def _stored(grid: Grid, mean: np.ndarray, std: np.ndarray, is_rare: np.ndarray) -> Scaling:
    """A rare variable is scaled by its range alone. With no declared range, that leaves it all but 0."""
    low, high = (np.log1p(end, out=end, where=grid.columns_scaled_by("log")) for end in grid.bounds)
    fill = np.clip(0, low, high)  # the mean fills gaps, so it must be a possible value
    mean, std = np.where(is_rare, fill, mean), np.where(is_rare, np.maximum(high - fill, fill - low), std)
    unscaled = grid.columns_scaled_by("none")
    return {
        "mean": np.where(unscaled, 0, mean).astype(np.float32).tolist(),
        "std": np.where(unscaled, 1, std).astype(np.float32).tolist(),
    }


def _migrated_scaling(data: Shards) -> Scaling:
    grid, stored = Grid.from_dict(data.manifest.settings["grid"]), data.manifest.scaling
    stays = groupby(_measured_by_stay(data), key=lambda stay: stay[0])
    measured_in = np.sum([np.any([measured for _, measured in own], axis=0) for _, own in stays], axis=0)
    return _stored(grid, np.array(stored["mean"]), np.array(stored["std"]), measured_in < FEWEST_PATIENTS)


def _measured_by_stay(data: Shards) -> Iterator[tuple[int, np.ndarray]]:
    """Each training stay's patient, and which variables it has."""
    stays = 0
    for shard in data.read("train"):
        lengths = shard["lengths"]
        patients = shard.get("patient", np.arange(stays, stays := stays + len(lengths)))
        yield from zip(patients, np.logical_or.reduceat(shard["observed"], np.cumsum(lengths) - lengths), strict=True)
