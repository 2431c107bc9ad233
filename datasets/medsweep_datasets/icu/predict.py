"""`medsweep predict` for a registered ICU model: raw files in, latents and their outcome out."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.model_input import layout_of_input, left_out_in_training, model_inputs
from medsweep_datasets.icu.predict_static import WantedStatic
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.renamed import ignore_flags, refuse_renamed
from medsweep_datasets.icu.source import IcuSource, RawStay
from medsweep_datasets.icu.table.clock import duration_seconds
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
OUTCOME_FILES = {"risk": "risk.csv", "prediction": "predictions.csv"}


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
    until: str | None = None,
    **columns: Any,
) -> list[str]:
    """`columns` are fields of `Layout`. Returns what to tell the user."""
    grid, trained_on, kind = Grid.from_dict(model.settings["grid"]), model.settings["columns"], model.settings["output"]
    wanted, dropped = WantedStatic(model.settings["static"], ignore), Counter[str]()
    last_minute = duration_seconds(until, "--until") / 60 - grid.step_minutes / 2 if until else 0
    with tempfile.TemporaryFile(dir=output.scratch) as spool:
        if source and not (columns or more_files or static) and not _is_own_table(raw, source):
            source = source.for_model(model.settings) if source.for_model else source
            stays, notes = _checking_names(source.read_stays(raw, dropped), grid, raw, ignore), source.notes
            wanted.take(source.read_static(raw) if wanted.inputs else {})
        else:
            paths = Paths([raw, *more_files], static, others=outcomes)
            layout = layout_of_input(paths, trained_on, columns, ignore, wanted.inputs)
            described, known = {plain(one.name): one for one in grid.variables}, left_out_in_training(trained_on)
            table = StayTable(paths, layout, grid.step_minutes, spool, progress, described, grid.names, known)
            stays, notes, dropped = table.stays(grid, grid.names), table.notes, table.dropped
            given = table.roster.static_values(table.labels)
            wanted.take(given if any(given.values()) else {})
        if wanted.absent:
            notes, kind = [*notes, _without_static(wanted.absent, kind, is_published=bool(source))], None

        stays = clean_stays(_checking_units(stays, UnitCheck(grid, model.settings["usual"]), raw), grid, dropped)
        batches = model_inputs(wanted.added_to(stays, dropped), grid, wanted.columns, last_minute)
        names = [LATENTS_FILE, *([OUTCOME_FILES[kind]] if kind else [])]
        with blaming(str(raw)):
            count = _write(model, batches, [output.stage(name) for name in names], progress)
    if not count:
        raise InputError(f"No stay in {raw} has a measurement.")
    left_out = [f"Left out {number:,} {reason}" for reason, number in (+dropped).items()]
    wrote = [
        f"Wrote the {what} of {count:,} stays to {output.folder / name}"
        for what, name in zip(("latents", kind), names, strict=False)
    ]
    return [*notes, *wanted.notes, *left_out, *wrote]


def _write(model: RegisteredModel, batches: Iterable[pd.DataFrame], paths: list[Path], progress: Progress) -> int:
    """The latents and, if there is a second path, the outcome. Returns the number of stays."""
    count = 0
    with ExitStack() as on_exit:
        files = [on_exit.enter_context(path.open("w", encoding="utf-8")) for path in paths]
        for rows in batches:
            tables = model.predict_with_outcome(rows) if paths[1:] else [model.predict(rows)]
            for file, table in zip(files, tables, strict=True):
                file.write(to_spreadsheet_csv(table, header=not count))
            progress("stays encoded", count := count + rows["stay"].nunique())
    return count


def _without_static(absent: list[str], kind: str | None, is_published: bool) -> str:
    """A published data set's model has static inputs unasked, so it still gives latents without them."""
    lacking = f"The input lacks the model's static inputs {', '.join(absent)}."
    advice = f"Give a table of them as --static or, if they are not known, {ignore_flags(absent)}."
    if not is_published:
        raise InputError(f"{lacking} {advice}")
    return f"{lacking} So the latents take them for unknown{f', and no {kind} is written' * bool(kind)}. {advice}"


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
