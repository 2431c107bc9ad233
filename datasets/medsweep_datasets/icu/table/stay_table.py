"""A user's table as stays, in memory that does not grow with its rows.

A stay's rows may lie anywhere in the file. So its measurements wait on disk until all are read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow.parquet

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import longest_stay_minutes
from medsweep_datasets.icu.source import RawStay
from medsweep_datasets.icu.table.clock import NUMBERED_DATES, SECONDS_IN, Clock
from medsweep_datasets.icu.table.constants import Constants
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.plausibility import longest_gap, refuse_stray_dates, refuse_two_readings
from medsweep_datasets.icu.table.roster import Roster
from medsweep_datasets.icu.table.variables import Variables
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import DiskFile
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.reader import Progress

MAX_FILE_GIB = 64
MAX_GRID_CELLS = 4 * 10**9
MAX_CELLS_OF_A_STAY = 10**8
MEASUREMENTS_AT_ONCE = 2_000_000

_SCHEMA = pyarrow.schema({"stay": "int32", "second": "int64", "variable": "int16", "value": "double", "row": "int64"})


class StayTable:
    def __init__(
        self,
        path: Path,
        layout: Layout,
        step_minutes: int,
        spool: IO[bytes],
        progress: Progress,
        wanted: Sequence[str] = (),
        known: Sequence[str] = (),
    ) -> None:
        """For a trained model, `wanted` are its variables and `known` what else its training table had."""
        if not path.is_file():
            raise InputError(f"{path} is a folder. Name one CSV, TSV or Parquet file.")
        if (size := path.stat().st_size) > MAX_FILE_GIB * 2**30:
            raise InputError(f"{path} has {size:,} bytes, and the limit for a table is {MAX_FILE_GIB} GiB.")
        table = Table(DiskFile(path), layout.columns)
        self._file, self._spool, self._step = table.file, spool, 60 * step_minutes
        self._longest = 60 * longest_stay_minutes(step_minutes)
        self.dropped: Counter[str] = Counter()
        self._variables = Variables(table, layout, wanted, known, self.dropped)
        # A trained model has settled what its inputs are.
        self._constants = None if wanted else Constants(self._variables)
        self.clock, self.roster = Clock(table, layout), Roster(table.file, layout)
        self._counts = np.zeros(0, np.int64)  # of each variable
        self._spans = self._read(table, progress)
        self.dropped["stays with no measurement"] = len(self.roster.ids) - len(self._spans)
        self._variables.refuse_unmet_names()
        if self._constants:
            self._constants.refuse_unexplained(path, layout, self._spans, self.roster.died)
        refuse_two_readings(self._file, self.clock, self._spans)
        if self.clock.has_dates:
            gap = longest_gap(layout, self._lasting, self._step)
            suspects = self._times_of(self._lasting.index[self._lasting > min(gap, self._longest)])
            refuse_stray_dates(self._file, layout.day or layout.time, suspects, gap, self._longest)
        self._refuse_a_huge_grid()

    @property
    def variables(self) -> list[str]:
        """Those with a measurement, as the file first spells them."""
        return [self._variables.names[number] for number in np.flatnonzero(self._counts)]

    @property
    def notes(self) -> list[str]:
        unmeasured = [self._variables.names[number] for number in np.flatnonzero(self._counts == 0)]
        unread = list(dict.fromkeys([*self._variables.unread_columns, *self._variables.unknown.values()]))
        lists = {"Not read": unread, "Variables with no measurement": unmeasured}
        return [self.clock.note, *(f"{what}: {', '.join(names)}." for what, names in lists.items() if names)]

    @property
    def _lasting(self) -> pd.Series:
        """From each stay's first measurement to its last."""
        return self._spans["last"] - self._spans["first"]

    @property
    def steps(self) -> pd.Series:
        return (self._lasting if self.clock.has_dates else self._spans["last"]) // self._step + 1

    def stays(self, variables: Sequence[str]) -> Iterator[RawStay]:
        """In the order of the file, with a column for each of `variables`."""
        ids, place = self.roster.ids, {name: column for column, name in enumerate(variables)}
        column_of = np.array([place.get(name, -1) for name in self._variables.names])
        for group in self._groups():
            found = self._load(group[0], group[-1])
            stays, seconds, values = (found[name].to_numpy() for name in ("stay", "second", "value"))
            columns = column_of[found["variable"]]
            # A time gets as many rows as its most repeated variable has values.
            order = np.lexsort((values, columns, seconds, stays))
            repeats = np.empty(len(order), np.int64)
            repeats[order] = found.iloc[order].groupby(["stay", "second", "variable"], sort=False).cumcount()
            for stay, own in found.groupby("stay").indices.items():
                start, most = seconds[own].min() * self.clock.has_dates, repeats[own].max() + 1
                moments, rows = np.unique((seconds[own] - start) * most + repeats[own], return_inverse=True)
                if len(moments) * len(variables) > MAX_CELLS_OF_A_STAY:
                    raise InputError(self._too_large(f"the stay of row {found['row'].iloc[own[0]]}"))
                wide = np.full((len(moments), len(variables)), np.nan)
                wide[rows, columns[own]] = values[own]
                yield RawStay(ids[stay], moments // most / 60, wide, str(self._file.path))

    def _read(self, table: Table, progress: Progress) -> pd.DataFrame:
        """Fills the spool, and gives each stay's first and last second and its count of measurements."""
        layout, rows, spans = self.clock.layout, 0, []
        followed = self._constants.text_columns if self._constants else []
        names = list(dict.fromkeys([*layout.columns, *self._variables.columns, *followed]))
        with pyarrow.parquet.ParquetWriter(self._spool, _SCHEMA) as writer:
            for cells in table.parts(names, numeric=[layout.time, layout.value or "", *self._variables.columns]):
                found = self._measurements(cells).sort_values("stay", kind="stable")
                # Small sorted groups let a later read skip most of the file.
                writer.write_table(pyarrow.Table.from_pandas(found, _SCHEMA), row_group_size=2**16)
                counts = np.bincount(found["variable"], minlength=len(self._variables.names))
                self._counts = counts + np.pad(self._counts, (0, len(counts) - len(self._counts)))
                spans.append(found.groupby("stay")["second"].agg(first="min", last="max", count="size"))
                spans = [pd.concat(spans).groupby(level=0).agg({"first": "min", "last": "max", "count": "sum"})]
                progress("rows read", rows := rows + len(cells[layout.stay]))
        self._variables.refuse_absent(self._counts)
        if not self._counts.any():
            self._variables.refuse_text()
            raise InputError(f"No stay in {self._file.path} has a measurement.")
        return spans[0]

    def _measurements(self, cells: dict[str, pd.Series]) -> pd.DataFrame:
        layout = self.clock.layout
        long, wide = self._variables.read_long(cells), self._variables.read(cells)
        places, variables, values = map(np.concatenate, zip(long, wide, strict=True))
        stays, times = self.roster.add(cells), cells[layout.time]
        is_used = np.bincount(places, minlength=len(times)) > 0
        if (wrong := is_used & (stays < 0)).any():
            refuse_cell(self._file, cells[layout.stay], wrong, "cannot name a stay", is_id=True)
        seconds = np.full(len(times), np.nan)
        seconds[is_used] = self.clock.seconds(cells, is_used)
        if self._constants:
            self._constants.add(cells, stays, seconds, (places, variables, values))
        kept = np.ones(len(places), bool)
        if layout.value and len(wide[0]):
            # A long table repeats an --input column beside each variable of one time.
            repeated = pd.DataFrame(dict(enumerate([stays[wide[0]], seconds[wide[0]], *wide[1:]]))).duplicated()
            kept[len(long[0]) :] = ~repeated
        if not self.clock.has_dates:
            if (wrong := seconds > self._longest).any():
                unit = f", in {layout.time_unit} (see --time-unit)" if layout.time_unit else ""
                fault = (
                    f"is over {self._longest // SECONDS_IN['days']:,} days after admission{unit}, which is the limit"
                )
                fault += f". {NUMBERED_DATES}" * bool(unit)
                refuse_cell(self._file, times, wrong, fault)
            self.dropped["measurements before admission"] += int((kept & (seconds[places] < 0)).sum())
            kept &= seconds[places] >= 0
        places = places[kept]
        columns = stays[places], seconds[places].astype(np.int64), variables[kept], values[kept], times.index[places]
        return pd.DataFrame(dict(zip(_SCHEMA.names, columns, strict=True)))

    def _load(self, first_stay: int, last_stay: int) -> pd.DataFrame:
        wanted = [("stay", ">=", first_stay), ("stay", "<=", last_stay)]
        return pyarrow.parquet.read_table(self._spool, filters=wanted).to_pandas(ignore_metadata=True)

    def _times_of(self, stays: pd.Index) -> Iterator[pd.Series]:
        """Each one's seconds, by row."""
        for group in self._groups():
            if stays.isin(group).any():
                found = self._load(group[0], group[-1]).set_index("row")
                yield from (seconds for _, seconds in found[found["stay"].isin(stays)].groupby("stay")["second"])

    def _groups(self) -> Iterator[list[int]]:
        """Runs of stays that fit in memory together."""
        sizes = self._spans["count"].to_dict()
        return groups_of_size(sizes, sizes.__getitem__, MEASUREMENTS_AT_ONCE)

    def _refuse_a_huge_grid(self) -> None:
        cells = self.steps * len(self._variables.names)
        if cells.max() > MAX_CELLS_OF_A_STAY:
            stay = cells.idxmax()
            raise InputError(self._too_large(f"the stay of row {self._load(stay, stay)['row'].min()}"))
        if cells.sum() > MAX_GRID_CELLS:
            raise InputError(
                f"{self._file.path} makes a grid of {cells.sum():,} cells (steps times variables), and the limit is "
                f"{MAX_GRID_CELLS:,}. Take a longer --step, or fewer stays or variables."
            )

    def _too_large(self, stay: str) -> str:
        return f"{self._file.path}: {stay} has over {MAX_CELLS_OF_A_STAY:,} cells (times by variables), the limit."
