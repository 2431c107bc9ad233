"""`medsweep predict` for a registered ICU model: raw files in, latents.csv out."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.model_input import layout_of_input, model_inputs
from medsweep_datasets.icu.source import IcuSource, Progress
from medsweep_datasets.icu.table.stay_table import StayTable
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import FileSearch

_TABLES = FileSearch(r".*\.(csv|tsv|txt|parquet|pq)(\.(gz|bz2|xz))?")


def predict(
    source: IcuSource | None, model: Any, raw: Path, out: Path, progress: Progress, **columns: Any
) -> list[str]:
    """`model` is a registered model's wrapper, and `columns` are fields of `Layout`. Returns what to tell the user."""
    grid, count = model.grid, 0
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch, tempfile.TemporaryFile(dir=scratch) as spool:
        dropped: Counter[str] = Counter()
        if source and not columns and not _is_own_table(raw, source):
            stays, notes = source.read_stays(raw, dropped), source.notes
        else:
            layout = layout_of_input(raw, model.columns, columns)
            table = StayTable(raw, layout, grid.step_minutes, spool, progress, wanted=grid.names)
            stays, notes, dropped = table.stays(grid.names), table.notes, table.dropped

        partial = Path(scratch, "latents.csv")
        with partial.open("w", encoding="utf-8") as file:
            for rows in model_inputs(clean_stays(stays, grid, dropped), grid):
                with blaming(str(raw)):
                    latents = model.predict(rows)
                file.write(to_spreadsheet_csv(latents, header=not count))
                count += rows["stay"].nunique()
                progress("stays encoded", count)
        if not count:
            raise InputError(f"No stay in {raw} has a measurement.")
        partial.replace(out / partial.name)
    left_out = [f"Left out {number:,} {reason}" for reason, number in (+dropped).items()]
    return [*notes, *left_out, f"Wrote the latents of {count:,} stays to {out / partial.name}"]


def _is_own_table(raw: Path, source: IcuSource) -> bool:
    return raw.is_file() and _TABLES.wants(raw.name) and not (source.stay_files and source.stay_files.wants(raw.name))
