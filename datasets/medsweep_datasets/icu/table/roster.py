"""A cohort's stays, and what any of its tables says of a whole stay."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from medsweep_datasets.icu.static import StaticValues
from medsweep_datasets.icu.table.admission import admission_clock, timed_by
from medsweep_datasets.icu.table.clock import Clock
from medsweep_datasets.icu.table.ids import Ids, PerStay, require_stays
from medsweep_datasets.icu.table.labels import Labels
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.static_columns import StaticColumns
from medsweep_datasets.icu.table.values import ValueReader
from medsweep_datasets.raw.names import plain, words_of
from medsweep_datasets.raw.tables import Table, is_unnamed
from medsweep_datasets.raw.times import has_dates

_A_PERIOD = {"year", "month", "quarter", "date", "day", "time"}


class Roster:
    """`is_closed` is for a trained model, whose static inputs are the layout's `inputs`."""

    def __init__(self, layout: Layout, values: ValueReader, is_closed: bool) -> None:
        self._values, self._is_closed = values, is_closed
        self.stays, self.patients = Ids("stay"), Ids("patient")
        self.patient_of, self.admissions, self.split_keys = PerStay(), PerStay(), PerStay(" value of --split-by")
        self.labels, self.static = Labels(values), StaticColumns(layout, values, is_closed)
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
        require_stays(table.file, cells[own.stay], stays, ~np.isnan(labels))
        return stays, labels

    def read_static(self, table: Table, own: Layout, needs_admission: bool) -> None:
        """Every column with no other role is an input, unless it holds dates."""
        roles = {plain(name) for name in (own.stay, own.label, own.patient, *own.ignore) if name}
        firsts = table.first_cells_of([name for name in table.headings if plain(name) not in roles])
        dated = [name for name, cells in firsts.items() if has_dates(cells)]
        clock = admission_clock(table, own, firsts, dated) if needs_admission and own.stay in table else None
        times = [*filter(None, [clock.layout.time, clock.layout.day])] if clock else []
        taken = {plain(name or "") for name in (*times, own.time, own.admission, own.split_by)}
        others = [name for name in firsts if plain(name) not in taken and not is_unnamed(name)]
        self.unread += [name for name in others if name in dated]
        if self._is_closed:
            others = [name for name in others if not {plain(name), f"static_{plain(name)}"}.isdisjoint(own.inputs)]
        else:
            table.refuse_unnamed(but=own.ignore)
        own = replace(own, inputs=[name for name in others if name not in dated], ignore=())
        if own.stay not in table:
            self._read_patients(table, own)
            return
        self.admission_clocks += [clock] if clock else []
        for cells in table.parts([*dict.fromkeys([*self.columns_in(table, own), *times])]):
            stays, labels = self.add(table, own, cells)
            self.labels.note_times(cells[own.stay].index[~np.isnan(labels)], is_outcome_table=False)
            require_stays(table.file, cells[own.stay], stays, _has_any(cells.values()))
            if clock:
                self.admissions.add(table.file, stays, _seconds(clock, cells))

    def static_values(self, labels: pd.Series) -> StaticValues:
        """`labels` are those of an outcome for each stay, by its number."""
        return self.static.by_stay(self.stays.names, self.patient_of.by_stay(int), labels)

    def _read_patients(self, table: Table, own: Layout) -> None:
        """A table with a row for each patient, whose inputs hold for all of their stays."""
        assert own.patient
        if own.label or own.split_by:
            table.require([own.stay])
        for cells in table.parts([own.patient, *own.inputs]):
            patients = self.patients.add(table.file, cells[own.patient])
            for name in own.inputs:
                self.static.add(table, patients, cells[name], by_patient=True)

    def _split_keys(self, table: Table, own: Layout, cells: dict[str, pd.Series]) -> pd.Series:
        assert own.split_by
        if table not in self._split_clocks:
            is_dated = has_dates(table.first_cells(own.split_by))
            self._split_clocks[table] = Clock(table, timed_by(own, own.split_by, None)) if is_dated else None
        if (clock := self._split_clocks[table]) is None:
            return self._values.numbers_or_categories(table, cells[own.split_by])
        if clock.ambiguity:
            raise clock.ambiguity
        self.splits_in_order = True
        return _seconds(clock, cells)


def _seconds(clock: Clock, cells: dict[str, pd.Series]) -> pd.Series:
    column = cells[clock.layout.time]
    every_row = np.ones(len(column), bool)
    return pd.Series(clock.seconds(cells, ~every_row, every_row), column.index, name=column.name)


def _has_any(columns: Iterable[pd.Series]) -> np.ndarray:
    return np.any([column.notna() for column in columns], axis=0)
