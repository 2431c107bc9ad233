"""A cohort's stays, and what any of its tables says of a whole stay."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.clock import Clock
from medsweep_datasets.icu.table.ids import Ids, PerStay
from medsweep_datasets.icu.table.labels import Labels
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.static_columns import StaticColumns
from medsweep_datasets.icu.table.values import ValueReader
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.names import plain, words_of
from medsweep_datasets.raw.tables import Table, is_unnamed
from medsweep_datasets.raw.times import has_dates

_ADMISSION = re.compile(r"(?<!re)admi|\badm\b|\bin ?time\b|\bstart")
_A_PERIOD = {"year", "month", "quarter", "date", "day", "time"}


class Roster:
    """`takes_inputs` is false for a trained model, which needs only the admission times of static tables."""

    def __init__(self, layout: Layout, values: ValueReader, takes_inputs: bool) -> None:
        self._layout, self._values, self._takes_inputs = layout, values, takes_inputs
        self.stays, self.patients = Ids("stay"), Ids("patient")
        self.patient_of, self.admissions, self.split_keys = PerStay(), PerStay(), PerStay(" value of --split-by")
        self.labels, self.static = Labels(values), StaticColumns(layout, values)
        self.admission_clocks: list[Clock] = []
        self.splits_in_order = bool(_A_PERIOD.intersection(words_of(layout.split_by or "")))
        self.unread: list[str] = []
        self._split_clocks: dict[Table, Clock | None] = {}

    def columns_in(self, table: Table, own: Layout) -> list[str]:
        """Those that `add` reads."""
        inputs = [name for name in own.inputs if name in table]
        return [*filter(None, [own.stay, own.label, own.patient, own.split_by]), *inputs]

    def add(self, table: Table, own: Layout, cells: dict[str, pd.Series]) -> tuple[np.ndarray, np.ndarray]:
        """The number of each row's stay, or -1, and its label, or NaN."""
        stays = self.stays.add(table.file, cells[own.stay])
        if own.patient:
            numbers = pd.Series(self.patients.add(table.file, cells[own.patient]), cells[own.patient].index)
            self.patient_of.add(table.file, stays, numbers.where(numbers >= 0).rename(own.patient))
        if own.split_by and plain(own.split_by) != plain(own.time):
            self.split_keys.add(table.file, stays, self._split_keys(table, own, cells))
        for name in filter(cells.__contains__, own.inputs):
            self.static.add(table, stays, cells[name])
        labels = self.labels.add(table, cells[own.label], stays) if own.label else np.full(len(stays), np.nan)
        if (wrong := ~np.isnan(labels) & (stays < 0)).any():
            refuse_cell(table.file, cells[own.stay], wrong, "cannot name a stay", is_id=True)
        return stays, labels

    def read_static(self, table: Table, own: Layout, needs_admission: bool) -> None:
        """Every column with no other role is an input, unless it holds dates."""
        roles = {plain(name) for name in (own.stay, own.label, own.patient, own.split_by, *own.ignore) if name}
        firsts = table.first_cells_of([name for name in table.headings if plain(name) not in roles])
        dated = [name for name, cells in firsts.items() if has_dates(cells)]
        dated += [own.split_by] if own.split_by and has_dates(table.first_cells(own.split_by)) else []
        admission = self._admission_column(table, own, dated) if needs_admission else None
        no_inputs = {plain(name) for name in (*dated, own.time, own.admission or "")}
        inputs = [name for name in firsts if plain(name) not in no_inputs and not is_unnamed(name)]
        if self._takes_inputs:
            table.refuse_unnamed(but=own.ignore)
        self.unread += [name for name in dated if name not in (admission, own.split_by)]
        own, clock = replace(own, inputs=inputs * self._takes_inputs, ignore=()), None
        if admission:
            unit = own.time_unit if admission not in dated else None
            self.admission_clocks.append(clock := Clock(table, _timed_by(own, admission, unit)))
            if not clock.has_dates:
                raise InputError(f"{table.file.path}: column {admission} holds no dates, which --admission needs.")
        for cells in table.parts([*dict.fromkeys([*self.columns_in(table, own), *filter(None, [admission])])]):
            stays, labels = self.add(table, own, cells)
            self.labels.note_times(cells[own.stay].index[~np.isnan(labels)], is_outcome_table=False)
            if (wrong := (stays < 0) & _has_any(cells[name] for name in cells)).any():
                refuse_cell(table.file, cells[own.stay], wrong, "cannot name a stay", is_id=True)
            if clock:
                self.admissions.add(table.file, stays, _seconds(clock, cells))

    def _admission_column(self, table: Table, own: Layout, dated: list[str]) -> str | None:
        if own.admission:
            return own.admission if own.admission in table else None
        named = [
            name for name in dated if plain(name) == plain(own.time) or _ADMISSION.search(" ".join(words_of(name)))
        ]
        if dated and len(named) != 1:
            raise InputError(
                f"{table.file.path} has dates in {', '.join(dated)}. Name the one at which a stay starts with "
                "--admission. If there is none, leave them out with --ignore."
            )
        return named[0] if named else None

    def _split_keys(self, table: Table, own: Layout, cells: dict[str, pd.Series]) -> pd.Series:
        assert own.split_by
        if table not in self._split_clocks:
            is_dated = has_dates(table.first_cells(own.split_by))
            self._split_clocks[table] = Clock(table, _timed_by(own, own.split_by, None)) if is_dated else None
        if (clock := self._split_clocks[table]) is None:
            return self._values.numbers_or_categories(table, cells[own.split_by])
        if clock.ambiguity:
            raise clock.ambiguity
        self.splits_in_order = True
        return _seconds(clock, cells)


def _timed_by(layout: Layout, column: str, unit: str | None) -> Layout:
    return replace(layout, time=column, time_unit=unit, day=None, inputs=(), label=None, variable=None, value=None)


def _seconds(clock: Clock, cells: dict[str, pd.Series]) -> pd.Series:
    column = cells[clock.layout.time]
    every_row = np.ones(len(column), bool)
    return pd.Series(clock.seconds(cells, ~every_row, every_row), column.index, name=column.name)


def _has_any(columns: Iterable[pd.Series]) -> np.ndarray:
    return np.any([column.notna() for column in columns], axis=0)
