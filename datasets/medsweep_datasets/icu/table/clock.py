"""A column of times: timestamps, times such as 36:15, or numbers of some unit."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import MAX_MINUTE, MAX_STAY_DAYS
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import refuse_cell, words_of, written_cells
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.raw.times import as_seconds, date_order, has_dates

SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}

NUMBERED_DATES = "Dates that are numbers, as Unix's and a spreadsheet's are, must be written as 2024-01-31 07:30"

_SPELLINGS = {"seconds": "s|secs?|seconds?", "minutes": "m|mins?|minutes?", "hours": "h|hrs?|hours?", "days": "d|days?"}
_NUMBER = r"\W?[\d.,][\d.,' ]*([eE][+-]?\d+)?"
_ELAPSED = r"(-?)(?:(\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"


def step_minutes(step: str) -> int:
    minutes = _minutes_in(step)
    if minutes % 1 or not 1 <= minutes <= MAX_MINUTE:
        raise InputError(f"--step takes whole minutes up to {MAX_STAY_DAYS} days, such as 5m, 1h or 1d, not {step!r}.")
    return int(minutes)


def gap_seconds(gap: str) -> float:
    if not (minutes := _minutes_in(gap)):
        raise InputError(f"--max-gap takes a duration, such as 40d, not {gap!r}.")
    return 60 * minutes


class Clock:
    """Reads the column of times, whose first cell decides its kind. `layout` gains the unit or order that was found."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, dated = table, layout.day or layout.time
        parts = (part[dated] for part in table.parts([dated]))
        first = next((cells for cells in parts if len(written_cells(cells.dropna().head(1000)))), pd.Series(dtype=str))
        first = first.dropna().head(1000)
        self.has_dates = bool(layout.day) or first.dtype.kind == "M" or has_dates(first)
        first_text = written_cells(first).head(1)
        self._is_elapsed = first.dtype.kind == "m" or first_text.str.fullmatch(_ELAPSED).any()
        self.may_be_time_of_day = False
        self.ambiguity: InputError | None = None  # of dates that do not show their order, to raise if it matters
        if self.has_dates:
            parts = (part[dated] for part in table.parts([dated]))
            try:
                order = layout.dates or date_order(table.file, parts, "Give --dates day-first or --dates month-first")
            except InputError as error:
                order, self.ambiguity = "day-first", error
            self.layout = replace(layout, dates=order, time_unit=None, is_elapsed=False)
            reading = "" if self.ambiguity else f"{order or 'year-first'} "
            reading += "timestamps. Each stay starts at its first measurement"
        elif self._is_elapsed:
            is_duration = first.dtype.kind == "m" or first_text.str.contains("day").any()
            self.may_be_time_of_day = not (is_duration or layout.is_elapsed or layout.time_unit)
            self.layout = replace(layout, time_unit=None, is_elapsed=True)
            reading = "hours and minutes since admission"
        else:
            # A column with no time at all gets a better message later.
            unit = layout.time_unit or (_unit_of_column(table, first_text) if len(first_text) else "seconds")
            self.layout, reading = replace(layout, time_unit=unit), f"{unit} since admission"
        self.note = f"Column {layout.time}{f', with {layout.day},' * bool(layout.day)} was read as {reading}."

    def seconds(self, rows: dict[str, pd.Series], is_used: np.ndarray) -> np.ndarray:
        """Whole ones, so that 0.1 hours and 6 minutes are one time."""
        file, cells = self._table.file, rows[self.layout.time][is_used]
        if self.layout.day:
            days = rows[self.layout.day][is_used]
            if (wrong := np.isnan(midnights := as_seconds(file, days, self.layout.dates))).any():
                refuse_cell(file, days, wrong, "gives no date for this row's measurement")
            if (wrong := midnights % SECONDS_IN["days"] != 0).any():
                refuse_cell(file, days, wrong, "has a time of its own. Give this column as --time, with no --day")
            seconds = midnights + self._elapsed(cells)
        elif self.has_dates:
            seconds = as_seconds(file, cells, self.layout.dates)
        elif self._is_elapsed:
            seconds = self._elapsed(cells)
        else:
            (numbers,) = self._table.numbers({self.layout.time: cells}).values()
            seconds = numbers * SECONDS_IN[str(self.layout.time_unit)]
        if (wrong := np.isnan(seconds)).any():
            refuse_cell(file, cells, wrong, "gives no time for this row's measurement")
        return seconds.round()

    def _elapsed(self, cells: pd.Series) -> np.ndarray:
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds().to_numpy()
        text = written_cells(cells)
        if (wrong := ~text.str.fullmatch(_ELAPSED)).any():
            refuse_cell(self._table.file, text, wrong, "is not hours and minutes, such as 36:15")
        codes, distinct = pd.factorize(text)
        fields = distinct.str.extract(_ELAPSED)
        seconds = fields.iloc[:, 1:].astype(float).fillna(0).to_numpy() @ [86_400, 3600, 60, 1]
        signed = pd.Series(np.where(fields[0] == "-", -seconds, seconds)[codes], text.index)
        return signed.reindex(cells.index).to_numpy()


def _unit_of_column(table: Table, first: pd.Series) -> str:
    """The one unit that its name states. In first_48h the unit is the 48's, and an m may be minutes or months."""
    if (wrong := ~first.str.fullmatch(_NUMBER)).any():
        refuse_cell(table.file, first, wrong, "is not a number, nor a time such as 2024-01-31 07:30 or 36:15")
    words = ["", *words_of(str(first.name))]
    named = {_unit_named(word) for before, word in pairwise(words) if word != "m" and not before.isdigit()} - {None}
    if len(named) != 1:
        raise InputError(
            f"{table.file.path}: column {first.name} {'names two units' if named else 'does not name its unit'}. "
            f"Give --time-unit seconds, minutes, hours or days. {NUMBERED_DATES}."
        )
    return str(named.pop())


def _minutes_in(duration: str) -> float:
    """0 if it is none."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", duration.strip().lower())
    unit = match and _unit_named(match[2])
    return round(float(match[1]) * SECONDS_IN[unit] / 60, 6) if match and unit else 0


def _unit_named(word: str) -> str | None:
    return next((unit for unit, spellings in _SPELLINGS.items() if re.fullmatch(spellings, word)), None)
