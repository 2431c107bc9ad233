"""`medsweep predict` for a registered ICU model: raw files in, latents.csv out."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.model_input import layout_of_input, left_out_in_training, model_inputs
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.renamed import refuse_renamed
from medsweep_datasets.icu.source import IcuSource, RawStay
from medsweep_datasets.icu.table.sources import Paths
from medsweep_datasets.icu.table.stay_table import StayTable
from medsweep_datasets.icu.unit_check import UnitCheck
from medsweep_datasets.outputs import Output
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.table_files import TABLES
from medsweep_datasets.reader import Progress
from medsweep_datasets.registered import RegisteredModel

LATENTS_FILE = "latents.csv"


def predict(
    source: IcuSource | None,
    model: RegisteredModel,
    raw: Path,
    output: Output,
    progress: Progress,
    ignore: Sequence[str] = (),
    more_files: Sequence[Path] = (),
    static: Sequence[Path] = (),
    outcomes: Sequence[Path] = (),
    **columns: Any,
) -> list[str]:
    """`columns` are fields of `Layout`. Returns what to tell the user."""
    grid, trained_on = Grid.from_dict(model.settings["grid"]), model.settings["columns"]
    path, count, dropped = output.stage(LATENTS_FILE), 0, Counter[str]()
    with tempfile.TemporaryFile(dir=output.scratch) as spool, path.open("w", encoding="utf-8") as file:
        if source and not (columns or more_files or static) and not _is_own_table(raw, source):
            source = source.for_model(model.settings) if source.for_model else source
            stays, notes = _checking_names(source.read_stays(raw, dropped), grid, raw, ignore), source.notes
        else:
            paths = Paths([raw, *more_files], static, others=outcomes)
            layout, known = layout_of_input(paths, trained_on, columns, ignore), left_out_in_training(trained_on)
            described = {plain(variable.name): variable for variable in grid.variables}
            table = StayTable(paths, layout, grid.step_minutes, spool, progress, described, grid.names, known)
            stays, notes, dropped = table.stays(grid, grid.names), table.notes, table.dropped

        stays = _checking_units(stays, UnitCheck(grid, model.settings["usual"]), raw)
        for rows in model_inputs(clean_stays(stays, grid, dropped), grid):
            with blaming(str(raw)):
                latents = model.predict(rows)
            file.write(to_spreadsheet_csv(latents, header=not count))
            count += rows["stay"].nunique()
            progress("stays encoded", count)
    if not count:
        raise InputError(f"No stay in {raw} has a measurement.")
    left_out = [f"Left out {number:,} {reason}" for reason, number in (+dropped).items()]
    return [*notes, *left_out, f"Wrote the latents of {count:,} stays to {output.folder / LATENTS_FILE}"]


def _is_own_table(raw: Path, source: IcuSource) -> bool:
    return raw.is_file() and TABLES.wants(raw.name) and not (source.stay_files and source.stay_files.wants(raw.name))


def _checking_units(stays: Iterable[RawStay], check: UnitCheck, raw: Path) -> Iterator[RawStay]:
    """The model's own check, on all stays as they were given: the model gets them cleaned, and in batches."""
    for stay in stays:
        check.add(stay.values)
        yield stay
    with blaming(str(raw)):
        check.verify()


def _checking_names(stays: Iterable[RawStay], grid: Grid, raw: Path, ignore: Sequence[str]) -> Iterator[RawStay]:
    """A publisher's stays without the ignored variables. After the last, refuses variables that may be renamed."""
    ignored, unknown = {plain(name) for name in ignore}, set[str]()
    is_taken = np.array([plain(name) not in ignored for name in grid.names])
    is_absent = is_taken.copy()
    for stay in stays:
        is_absent &= np.isnan(stay.values).all(axis=0)
        unknown.update(name for name in stay.unknown if plain(name) not in ignored)
        yield replace(stay, values=np.where(is_taken, stay.values, np.nan))
    refuse_renamed(raw, [grid.names[column] for column in np.flatnonzero(is_absent)], sorted(unknown))
