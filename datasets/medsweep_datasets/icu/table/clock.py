"""A column of times: timestamps, times such as 36:15, or numbers of some unit."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import MAX_MINUTE, MAX_STAY_DAYS
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import distinct_cells, refuse_cell, spread, written_cells
from medsweep_datasets.raw.names import words_of
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.raw.times import DateStyle, as_seconds, date_order, has_clocks, has_dates, has_zones, time_of_day

SECONDS_IN = {"milliseconds": 0.001, "seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
DAY = 86_400

_SPELLINGS = {"seconds": "s|secs?|seconds?", "minutes": "m|mins?|minutes?", "hours": "h|hrs?|hours?", "days": "d|days?"}
_SPELLINGS |= {"milliseconds": "ms|millis|milliseconds?"}
_NUMBER = r"\W?[\d.,][\d.,' ]*([eE][+-]?\d+)?"
_ELAPSED = r"-?(\d+ days?,? \+?)?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_TWELVE_HOURS = r"\d\d?[:.]\d\d.*[AaPp]\.?[Mm]\.?"
_ONLY_A_DATE = 20 * 365 * DAY  # no stay's first row comes so long after its admission
_SPREADSHEET_DAYS_TO_1970 = 25_569
_FEWEST_MIDNIGHTS = 5

_timezones = cache(available_timezones)  # it opens every zone's file, and each table has a clock


def step_minutes(step: str) -> int:
    minutes = _minutes_in(step)
    if minutes % 1 or not 1 <= minutes <= MAX_MINUTE:
        raise InputError(f"--step takes whole minutes up to {MAX_STAY_DAYS} days, such as 5m, 1h or 1d, not {step!r}.")
    return int(minutes)


def duration_seconds(duration: str, flag: str) -> float:
    if not (minutes := _minutes_in(duration)):
        raise InputError(f"{flag} takes a duration, such as 48h or 40d, not {duration!r}.")
    return 60 * minutes


class Clock:
    """Reads the column of times, whose first cell decides its kind. `layout` gains the unit that was found."""

    def __init__(self, table: Table, layout: Layout) -> None:
        if layout.timezone and layout.timezone not in _timezones():
            raise InputError(f"--timezone takes a name such as Europe/Zurich or UTC, not {layout.timezone!r}.")
        self.table, dated = table, layout.day or layout.time
        first = table.first_cells(dated)
        first_text = written_cells(first).head(1)
        self._style = DateStyle(layout.dates, layout.time_format, layout.timezone)
        self._is_elapsed = first.dtype.kind == "m" or first_text.str.fullmatch(_ELAPSED).any()
        self._is_stamped = bool(layout.day or layout.time_format or has_dates(first))
        self.is_empty, self.has_dates, self.has_zones = first_text.empty, self._is_stamped, False
        self.may_be_time_of_day = False
        self.ambiguity: InputError | None = None  # of dates that do not show their order, to raise if it matters
        if self._is_stamped:
            self.layout = replace(layout, time_unit=None, is_elapsed=False)
            self.has_zones = has_zones(first, self._style)
            reading = self._find_order(dated)
        elif self._is_elapsed:
            is_duration = first.dtype.kind == "m" or first_text.str.contains("day").any()
            self.may_be_time_of_day = not (is_duration or layout.is_elapsed or layout.time_unit)
            self.layout = replace(layout, time_unit=None, is_elapsed=True)
            reading = "hours and minutes since admission"
        else:
            # A column with no time at all gets a better message later.
            unit = layout.time_unit or ("seconds" if self.is_empty else _unit_of_column(table, first_text))
            self.layout, reading = replace(layout, time_unit=unit), f"{unit} since admission"
            if not self.is_empty and np.nanmedian(self._numbers(first)) > _ONLY_A_DATE:
                self.has_dates, self.has_zones = True, unit != "days"
                reading = f"Unix time in {unit}" if self.has_zones else "a spreadsheet's dates"
        self.note = f"Column {layout.time}{f', with {layout.day},' * bool(layout.day)} was read as {reading}."
        self.has_only_days = self.has_dates and not layout.day and self._are_whole_days(first)
        self.is_moved = False

    def move_to_end_of_day(self) -> None:
        self.is_moved = True
        self.note += f" Those of {self.table.file.path} have no time of day, so each counts at its day's end."

    def seconds(
        self, rows: dict[str, pd.Series], is_needed: np.ndarray, is_read: np.ndarray | None = None
    ) -> np.ndarray:
        """Whole ones, so that 0.1 hours and 6 minutes are one time. NaN unless a row is needed or read."""
        is_read = is_needed if is_read is None else is_needed | is_read
        file, cells, is_needed = self.table.file, rows[self.layout.time][is_read], is_needed[is_read]
        if self.layout.day:
            days = rows[self.layout.day][is_read]
            midnights = as_seconds(file, days, replace(self._style, zone=None))
            if (wrong := np.isnan(midnights) & is_needed).any():
                refuse_cell(file, days, wrong, "gives no date for this row's measurement")
            if (wrong := midnights % DAY > 0).any():
                refuse_cell(file, days, wrong, "has a time of its own. Give this column as --time, with no --day")
            seconds = self._in_zone(midnights + self._elapsed(cells), cells)
        elif self._is_stamped:
            seconds = as_seconds(file, cells, self._style)
        elif self._is_elapsed:
            seconds = self._elapsed(cells)
        elif self.has_dates and not self.has_zones:
            seconds = self._in_zone(self._numbers(cells) - _SPREADSHEET_DAYS_TO_1970 * DAY, cells)
        else:
            seconds = self._numbers(cells)
        if (wrong := (np.isnan(seconds) & is_needed) | np.isinf(seconds)).any():
            refuse_cell(file, cells, wrong, "gives no time for this row's measurement")
        found = np.full(len(is_read), np.nan)
        found[is_read] = seconds.round() + self.is_moved * (DAY - 1)
        return found

    def _are_whole_days(self, first: pd.Series) -> bool:
        """Workbooks and Parquet give a date as its midnight, which a few true times might be too."""
        if self.is_empty or self.has_zones:
            return False
        if not self._is_stamped:
            return bool((self._numbers(first) % DAY == 0).all())
        if first.dtype.kind != "M" and not self._style.format and not has_clocks(first):
            return True
        seconds = as_seconds(self.table.file, first, replace(self._style, zone=None))
        return len(np.unique(seconds)) >= _FEWEST_MIDNIGHTS and not (seconds % DAY > 0).any()

    def _find_order(self, column: str) -> str:
        if not (self._style.order or self._style.format):
            parts = (part[column] for part in self.table.parts([column]))
            try:
                order = date_order(self.table.file, parts, "Give --dates day-first or --dates month-first")
            except InputError as error:
                order, self.ambiguity = "day-first", error
            self._style = replace(self._style, order=order)
        return f"{self._style.order} timestamps" if self._style.order and not self.ambiguity else "timestamps"

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        return self.table.numbers({self.layout.time: cells})[self.layout.time] * SECONDS_IN[str(self.layout.time_unit)]

    def _in_zone(self, seconds: np.ndarray, cells: pd.Series) -> np.ndarray:
        if not self._style.zone:
            return seconds
        times = pd.Series(pd.to_datetime(seconds.round(), unit="s", errors="coerce"), cells.index, name=cells.name)
        return as_seconds(self.table.file, times, self._style)

    def _elapsed(self, cells: pd.Series) -> np.ndarray:
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds().to_numpy()
        text, places = distinct_cells(cells)
        is_elapsed = text.str.fullmatch(_ELAPSED)
        whole = text.where(is_elapsed).str.replace(r"^([^:]*:\d\d)$", r"\1:00", regex=True)
        seconds = pd.to_timedelta(whole, errors="coerce").dt.total_seconds()
        if self.layout.day:
            seconds = seconds.fillna(time_of_day(text[~is_elapsed]))
        if (wrong := seconds.isna()).any():
            refuse_cell(self.table.file, text, wrong, "is not hours and minutes, such as 36:15")
        return spread(seconds, places)


def _unit_of_column(table: Table, first: pd.Series) -> str:
    """The one unit that its name states. In first_48h the unit is the 48's, and an m may be minutes or months."""
    if (wrong := first.str.fullmatch(_TWELVE_HOURS)).any():
        refuse_cell(table.file, first, wrong, "is a time of day. Name the date's column with --day")
    if (wrong := ~first.str.fullmatch(_NUMBER)).any():
        fault = "is not a number, nor a time such as 2024-01-31 07:30 or 36:15. --time-format describes another form"
        refuse_cell(table.file, first, wrong, fault)
    words = ["", *words_of(str(first.name))]
    named = {_unit_named(word) for before, word in pairwise(words) if word != "m" and not before.isdigit()} - {None}
    if len(named) != 1:
        raise InputError(
            f"{table.file.path}: column {first.name} {'names two units' if named else 'does not name its unit'}. "
            "Give --time-unit seconds, minutes, hours or days. Unix times are seconds or milliseconds, and a "
            "spreadsheet's dates are days."
        )
    return str(named.pop())


def _minutes_in(duration: str) -> float:
    """0 if it is none."""
    match = re.fullmatch(r"([\d.]+) ?([a-z]+)", duration.strip().lower())
    with suppress(ValueError, OverflowError):
        if match and (unit := _unit_named(match[2])):
            return round(pd.Timedelta(f"{match[1]} {unit}").total_seconds() / 60, 6)
    return 0


def _unit_named(word: str) -> str | None:
    return next((unit for unit, spellings in _SPELLINGS.items() if re.fullmatch(spellings, word)), None)
