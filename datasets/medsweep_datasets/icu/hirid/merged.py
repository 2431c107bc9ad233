"""The merged stage: each variable where it was measured, and each drug's rate where it changed."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from medsweep_datasets.icu.hirid.parts import MERGED
from medsweep_datasets.icu.hirid.variables import DRUGS, MEASUREMENTS, RANGED_GRID
from medsweep_datasets.icu.source import RawStay, whole_number_ids
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.raw.tables import read_table
from medsweep_datasets.raw.times import as_seconds

LONGEST_DAYS = 28

_HEART_RATE = RANGED_GRID.names.index("vm1")


def read_stays(root: Path, dropped: Counter[str]) -> Iterator[RawStay]:
    for file in MERGED.under(root, dropped):
        table = read_table(file, numbers=["patientid", *RANGED_GRID.names], as_is=["datetime"])
        ids, seconds = whole_number_ids(file, table["patientid"]), timestamps(file, table["datetime"])
        values = table[RANGED_GRID.names].to_numpy()
        for stay, rows in table.groupby(ids, sort=False).indices.items():
            if found := from_first_heart_rate(str(stay), seconds[rows], values[rows], file.path, dropped):
                yield found


def timestamps(file: RawFile, cells: pd.Series) -> np.ndarray:
    """In seconds."""
    if (wrong := np.isnan(seconds := as_seconds(file, cells))).any():
        refuse_cell(file, cells, wrong, "gives no time")
    return seconds


def from_first_heart_rate(
    stay: str, seconds: np.ndarray, values: np.ndarray, file: str, dropped: Counter[str]
) -> RawStay | None:
    """A stay's merged rows up to its last heart rate, as the imputed stage bounds it."""
    order = np.lexsort((*values.T, seconds))
    seconds, values = seconds[order], values[order]
    possible = RANGED_GRID.measurements(values)
    if not len(beats := seconds[~np.isnan(possible[:, _HEART_RATE])]):
        dropped["stays with no heart rate"] += 1
        return None
    minutes = (seconds - beats[0]) / 60
    inside = (minutes >= 0) & (seconds <= beats[-1]) & (minutes < LONGEST_DAYS * 24 * 60)
    reason = f"measurements before the first heart rate, after the last or after {LONGEST_DAYS} days"
    dropped[reason] += int((~np.isnan(possible[~inside, : len(MEASUREMENTS)])).sum())

    steps = np.arange(minutes[inside][-1] // RANGED_GRID.step_minutes + 1) * RANGED_GRID.step_minutes
    rows = np.full((inside.sum() + len(steps), values.shape[1]), np.nan)
    rows[: inside.sum(), : len(MEASUREMENTS)] = values[inside, : len(MEASUREMENTS)]
    for column, drug in enumerate(DRUGS, len(MEASUREMENTS)):
        known = ~np.isnan(possible[:, column])
        dropped[f"impossible values of {drug}"] += int((~known & ~np.isnan(values[:, column])).sum())
        # Each step gets the rate at its end. A step's mean of "5, then stopped" would be held as 2.5 for ever.
        changes_so_far = np.searchsorted(minutes[known], steps + RANGED_GRID.step_minutes)
        rows[inside.sum() :, column] = np.append(0, values[known, column])[changes_so_far]
    times, is_used = np.append(minutes[inside], steps), ~np.isnan(rows).all(axis=1)
    return RawStay(stay, times[is_used], rows[is_used], file)
