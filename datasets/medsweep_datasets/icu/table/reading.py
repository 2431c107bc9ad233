"""One pass over a user's tables, which fills the roster and the spool."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import longest_stay_minutes
from medsweep_datasets.icu.table.clock import DAY, Clock
from medsweep_datasets.icu.table.constants import Constants
from medsweep_datasets.icu.table.ids import MAX_IDS, require_stays
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.measurements import NOTHING, Measurements
from medsweep_datasets.icu.table.plausibility import refuse_unlike_clocks, settle_whole_days
from medsweep_datasets.icu.table.roster import Roster
from medsweep_datasets.icu.table.sources import Sources, only_other_column
from medsweep_datasets.icu.table.spool import LABEL, RECORD, Spool
from medsweep_datasets.icu.table.values import ValueReader
from medsweep_datasets.icu.table.variables import Variables
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.reader import Progress


class Reading:
    """The spool's seconds count from admission or, if that is not known (`from_first`), from 1970."""

    def __init__(self, layout: Layout, step_minutes: int, spool: Spool, variables: Variables) -> None:
        self._layout, self._spool, self._variables = layout, spool, variables
        self.step, self.longest = 60 * step_minutes, 60 * longest_stay_minutes(step_minutes)
        self.values, self.dropped = ValueReader(layout.missing), Counter[str]()
        # A trained model has settled what its inputs are.
        self.roster = Roster(layout, self.values, variables.is_closed)
        self.constants = None if variables.is_closed else Constants(variables)
        self.clocks: list[Clock] = []  # a record's `file` is a place here
        self.latest: dict[Clock, float] = {}
        self.unread: list[str] = []
        self.from_first = False
        self._ends = pd.Series(dtype=float)  # each stay's last second in the tables that have times of day
        self._rows, self._first_stay = 0, dict[Clock, int]()

    def read(self, sources: Sources, progress: Progress) -> None:
        self._variables.met.update(plain(name) for table in sources.tables for name in table.headings)
        series = [Clock(table, own) for table, own in sources.series]
        has_dates = any(clock.has_dates for clock in series)
        outcomes = [(table, self._with_label(table, own)) for table, own in sources.outcomes]
        labels = [name for name in (self._layout.label, *(own.label for _, own in outcomes)) if name]
        self._variables.outcomes.update(map(plain, labels))
        for table, own in sources.static:
            self.roster.read_static(table, replace(own, ignore=[*own.ignore, *labels]), needs_admission=has_dates)
        admissions = self.roster.admission_clocks
        if self._layout.admission and has_dates and not admissions:
            raise InputError(f"Stays start at {self._layout.admission}, so give the table that has it as --static.")
        timed = [Clock(table, own) for table, own in outcomes if own.time in table]
        self.clocks, self.from_first = [*series, *timed], has_dates and not admissions
        refuse_unlike_clocks([clock for clock in self.clocks if not clock.is_empty], admissions, self._layout.timezone)
        settle_whole_days(series, timed, admissions, self.step)

        for table, own in outcomes:
            if own.time not in table:
                self._read_labels(table, own)
        for clock in timed:
            self._read_timed(clock, None, progress)
        listed, has_moved = len(self.roster.stays), any(clock.is_moved for clock in series)
        for clock in sorted(series, key=lambda clock: clock.is_moved):
            measurements = Measurements(clock.table, clock.layout, self._variables, self.values, self.dropped)
            if not (measurements.columns or clock.layout.value or self._variables.is_closed or series[1:]):
                raise InputError(f"{clock.table.file.path} has no column that could be a variable.")
            self.unread += measurements.unread
            self._read_timed(clock, measurements, progress)
            if has_moved and not clock.is_moved:
                self._ends = self._spool.spans()["last"]
            if 0 < listed <= self._first_stay.get(clock, -1):
                raise InputError(
                    f"No stay of {clock.table.file.path} is in a table of --static or --outcomes. Check that its "
                    f"column {clock.layout.stay} has the same ids."
                )

    def _with_label(self, table: Table, own: Layout) -> Layout:
        if self._layout.label:
            table.require([self._layout.label])
        label = own.label or only_other_column(table, [*own.columns, *own.ignore], "Name the outcome with --label")
        return replace(own, label=label)

    def _read_labels(self, table: Table, own: Layout) -> None:
        for cells in table.parts([*dict.fromkeys(self.roster.columns_in(table, own))]):
            _, labels = self.roster.add(table, own, cells)
            self.roster.labels.note_times(cells[own.stay].index[~np.isnan(labels)], is_outcome_table=True)

    def _read_timed(self, clock: Clock, measurements: Measurements | None, progress: Progress) -> None:
        """`measurements` is None for a table of outcomes."""
        table, own = clock.table, clock.layout
        names = [*self.roster.columns_in(table, own), own.time, own.day]
        if measurements:
            followed = self.constants.text_columns(measurements) if self.constants else []
            names += [own.variable, own.value, *measurements.columns, *measurements.units, *followed]
        for cells in table.parts([*dict.fromkeys(filter(None, names))]):
            self._add(clock, measurements, cells)
            self._rows += len(cells[own.stay])
            progress("rows read", self._rows)

    def _add(self, clock: Clock, measurements: Measurements | None, cells: dict[str, pd.Series]) -> None:
        table, own, rows = clock.table, clock.layout, cells[clock.layout.stay].index
        places, variables, values = found = measurements.read(cells) if measurements else NOTHING
        stays, labels = self.roster.add(table, own, cells)
        is_used, has_label = np.bincount(places, minlength=len(rows)) > 0, ~np.isnan(labels)
        require_stays(table.file, cells[own.stay], stays, is_used)
        if is_used.any():
            self._first_stay[clock] = int(stays[is_used].min(initial=self._first_stay.get(clock, MAX_IDS)))
        seconds = clock.seconds(cells, is_used, has_label)
        self.roster.labels.note_times(rows[has_label & np.isnan(seconds)], bool(own.label) and not measurements)
        self.latest[clock] = max(self.latest.get(clock, 0), seconds[is_used].max(initial=0))
        if clock.has_dates and not self.from_first:
            seconds -= self.roster.admissions.numbers(stays)
        if measurements:
            for name, is_own in measurements.inputs_among_rows(cells).items():
                self.roster.static.add(table, stays[is_own], cells[str(own.value)][is_own].rename(name))
            if self.constants:
                self.constants.add(measurements, cells, stays, np.where(is_used, seconds, np.nan), found)

        is_kept = ~np.isnan(seconds)
        self.dropped["measurements of stays with no admission time"] += int((~is_kept[places]).sum())
        if not self.from_first:
            self._refuse_late(clock, cells[own.time], is_used & (seconds > self.longest))
            self.dropped["measurements before admission"] += int((seconds[places] < 0).sum())
            is_kept &= (seconds >= 0) & (seconds <= self.longest)
        if clock.is_moved:  # or a stay that is over would seem to go on until midnight
            is_late = is_kept & (seconds > self._ends.reindex(stays).to_numpy())
            self.dropped["measurements with only a date, on a stay's last day"] += int(is_late[places].sum())
            is_kept &= ~is_late
        kept = is_kept[places]
        self._variables.add(variables[kept], values[kept])
        labelled = np.flatnonzero(has_label & is_kept)
        # A long table repeats a label beside each variable of one time.
        labelled = labelled[~pd.DataFrame(np.stack([stays, seconds, labels], 1)[labelled]).duplicated()]
        parts = (
            (places[kept], variables[kept], values[kept]),
            (labelled, np.full(len(labelled), LABEL), labels[labelled]),
        )
        places, variables, values = map(np.concatenate, zip(*parts, strict=True))
        columns = stays[places], seconds[places], variables, values, self.clocks.index(clock), rows[places]
        records = np.empty(len(places), RECORD)
        with np.errstate(over="ignore"):  # to infinity, which is then dropped as impossible
            for field, column in zip(RECORD.names or (), columns, strict=True):
                records[field] = column
        self._spool.add(records)

    def _refuse_late(self, clock: Clock, times: pd.Series, is_late: np.ndarray) -> None:
        if is_late.any():
            unit = clock.layout.time_unit
            hint = ". Check its year" if clock.has_dates else f". Check --time-unit, which is {unit}" * bool(unit)
            fault = f"is over {self.longest // DAY:,} days after admission, which is the limit{hint}"
            refuse_cell(clock.table.file, times, is_late, fault)
