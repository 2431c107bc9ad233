"""Raw files as the rows that a registered model takes: `stay`, `minute` and the variables."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.source import IcuSource, RawStay, stays_of_table
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.raw.tables import read_table, refuse_cell

ROWS_AT_ONCE = 200_000

_TABLES = FileSearch(r".*\.(csv|tsv|txt|parquet)")


def model_inputs(source: IcuSource, raw: Path, dropped: Counter[str]) -> Iterator[pd.DataFrame]:
    """Batches of whole stays, from the publisher's files or from one table with the model's own columns."""
    stays = source.read_stays(raw, dropped)
    if raw.is_file() and _TABLES.wants(raw.name) and not source.stay_files.wants(raw.name):
        stays = _read_own_table(next(_TABLES.under(raw)), source.grid.names)
    batch = None
    for batch in groups_of_size(clean_stays(stays, source.grid, dropped), lambda stay: len(stay.minutes), ROWS_AT_ONCE):
        rows = pd.DataFrame(np.concatenate([stay.values for stay in batch]), columns=source.grid.names)
        rows.insert(0, "stay", np.repeat([stay.id for stay in batch], [len(stay.minutes) for stay in batch]))
        rows.insert(1, "minute", np.concatenate([stay.minutes for stay in batch]))
        yield rows
    if batch is None:
        raise InputError(f"No stay in {raw} has a measurement.")


def _read_own_table(file: RawFile, variables: list[str]) -> Iterator[RawStay]:
    table = read_table(file, text=["stay"], numbers=["minute", *variables])
    if (wrong := table["stay"] == "").any():
        refuse_cell(file, table["stay"], wrong, "cannot name a stay", is_id=True)
    return stays_of_table(file, table, table["stay"].to_numpy(), "minute", 1, variables)
