"""The raw stage, merged here much as the HiRID-ICU-Benchmark merges it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid.drugs import read_rates
from medsweep_datasets.icu.hirid.merged import from_first_heart_rate, timestamps
from medsweep_datasets.icu.hirid.parts import OBSERVATIONS, part_number
from medsweep_datasets.icu.hirid.variables import MEASUREMENTS, RANGED_GRID
from medsweep_datasets.icu.source import RawStay, whole_number_ids
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.raw.tables import Table

_MOST_PARTS_NAMED = 10
_INVALIDATED = 2  # a bit of `status`
_COLUMN_OF_ID = {raw_id: column for column, variable in enumerate(MEASUREMENTS.values()) for raw_id in variable.ids}


def read_stays(root: Path, dropped: Counter[str]) -> Iterator[RawStay]:
    (rates, drug_parts), names, parts = read_rates(root, dropped), RANGED_GRID.names, set()
    for file in OBSERVATIONS.under(root, dropped):
        parts.add(part_number(file))
        if not parts <= drug_parts:
            continue  # only the numbers of the rest are of use
        observations = pd.concat(_observations(file, dropped))
        medians = observations.groupby(["stay", "second", "column"])["value"].median()
        merged = medians.unstack().reindex(columns=range(len(names)))
        for stay, rows in merged.groupby("stay"):
            seconds, values = [rows.index.get_level_values("second").to_numpy()], [rows.to_numpy()]
            for drug, changes in rates.get(stay, {}).items():
                seconds.append(changes[:, 0])
                values.append(np.where(np.equal(names, drug), changes[:, 1:], np.nan))
            if found := from_first_heart_rate(str(stay), np.hstack(seconds), np.vstack(values), file.path, dropped):
                yield found
    sides = {"pharma_records": parts - drug_parts, "observation_tables": drug_parts - parts}
    if lacking := [f"{table} lacks {_listed(numbers)}" for table, numbers in sides.items() if numbers]:
        raise InputError(
            f"{root}: {' and '.join(lacking)}. A stay's observations and drugs lie in parts of one number, so the raw "
            "stage needs the same parts of both."
        )


def _listed(parts: set[int]) -> str:
    first = sorted(parts)[:_MOST_PARTS_NAMED]
    return ", ".join(f"part-{part}" for part in first) + f" and {len(parts) - len(first)} more" * (
        len(parts) > len(first)
    )


def _observations(file: RawFile, dropped: Counter[str]) -> Iterator[pd.DataFrame]:
    """The valid ones of our variables. The rest are most of the rows, and are never parsed."""
    numbers = ["patientid", "variableid", "status", "value"]
    table, (low, high) = Table(file, [*numbers, "datetime"]), RANGED_GRID.bounds
    for cells in table.parts([*numbers, "datetime"]):
        (ids,) = table.numbers({"variableid": cells["variableid"]}).values()
        ours = np.isin(ids, list(_COLUMN_OF_ID))
        times = cells["datetime"][ours]
        rows = pd.DataFrame(table.numbers({name: cells[name][ours] for name in numbers}), times.index)
        columns, values = rows["variableid"].map(_COLUMN_OF_ID).to_numpy(np.int8), rows["value"].to_numpy()

        is_valid = rows["status"].fillna(0).to_numpy(np.int64) & _INVALIDATED == 0
        is_possible = (values >= low[columns]) & (values <= high[columns])
        dropped["invalidated observations"] += int((~is_valid).sum())
        impossible = np.bincount(columns[is_valid & ~is_possible & ~np.isnan(values)], minlength=len(MEASUREMENTS))
        for name, count in zip(MEASUREMENTS, impossible.tolist(), strict=True):
            dropped[f"impossible values of {name}"] += count
        kept = is_valid & is_possible
        stays, seconds = whole_number_ids(file, rows["patientid"][kept]), timestamps(file, times[kept])
        yield pd.DataFrame({"stay": stays, "second": seconds, "column": columns[kept], "value": values[kept]})
