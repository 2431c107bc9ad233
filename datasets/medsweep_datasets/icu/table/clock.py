"""A column of times: timestamps, times such as 36:15, or numbers of some unit."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import MAX_MINUTE, MAX_STAY_DAYS
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import refuse_cell, written_cells
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.raw.times import as_seconds, date_order, has_dates

SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}

_SPELLINGS = {"seconds": "s|secs?|seconds?", "minutes": "m|mins?|minutes?", "hours": "h|hrs?|hours?", "days": "d|days?"}
_ELAPSED = r"(-?)(?:(\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"


def step_minutes(step: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", step.strip().lower())
    unit = match and _unit_named(match[2])
    minutes = round(float(match[1]) * SECONDS_IN[unit] / 60, 6) if match and unit else 0
    if minutes % 1 or not 1 <= minutes <= MAX_MINUTE:
        raise InputError(f"--step takes whole minutes up to {MAX_STAY_DAYS} days, such as 5m, 1h or 1d, not {step!r}.")
    return int(minutes)


class Clock:
    """The column's first time decides its kind. `layout` gains the unit or order of dates that was found."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table = table
        parts = (part[layout.time] for part in table.parts([layout.time]))
        first = next((cells for cells in parts if len(written_cells(cells.dropna().head(1000)))), pd.Series(dtype=str))
        first = first.dropna().head(1000)
        self.has_dates = first.dtype.kind == "M" or has_dates(first)
        self._is_elapsed = first.dtype.kind == "m" or written_cells(first).head(1).str.fullmatch(_ELAPSED).any()
        self.is_unit_assumed = False
        if self.has_dates:
            parts = (part[layout.time] for part in table.parts([layout.time]))
            order = layout.dates or date_order(table.file, parts, "Give --dates day-first or --dates month-first")
            self.layout = replace(layout, dates=order)
            reading = f"{order or 'year-first'} timestamps. Each stay starts at its first measurement"
        elif self._is_elapsed:
            self.layout, reading = layout, "hours and minutes since admission"
        else:
            words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", layout.time)
            unit = layout.time_unit or next(filter(None, (_unit_named(word.lower()) for word in words)), None)
            self.layout, self.is_unit_assumed = replace(layout, time_unit=unit or "minutes"), not unit
            reading = f"{self.layout.time_unit} since admission" + ". If it is not, give --time-unit" * (not unit)
        self.note = f"Column {layout.time} was read as {reading}."

    def seconds(self, cells: pd.Series) -> np.ndarray:
        """Whole ones, so that 0.1 hours and 6 minutes are one time. NaN where empty."""
        if self.has_dates:
            seconds = as_seconds(self._table.file, cells, self.layout.dates)
        elif cells.dtype.kind == "m":
            seconds = cells.dt.total_seconds().to_numpy()
        elif self._is_elapsed:
            seconds = self._elapsed(written_cells(cells)).reindex(cells.index).to_numpy()
        else:
            (numbers,) = self._table.numbers({self.layout.time: cells}).values()
            seconds = numbers * SECONDS_IN[str(self.layout.time_unit)]
        return seconds.round()

    def _elapsed(self, text: pd.Series) -> pd.Series:
        if (wrong := ~text.str.fullmatch(_ELAPSED)).any():
            refuse_cell(self._table.file, text, wrong, "is not hours and minutes, such as 36:15")
        codes, distinct = pd.factorize(text)
        fields = distinct.str.extract(_ELAPSED)
        seconds = fields.iloc[:, 1:].astype(float).fillna(0).to_numpy() @ [86_400, 3600, 60, 1]
        return pd.Series(np.where(fields[0] == "-", -seconds, seconds)[codes], text.index)


def _unit_named(word: str) -> str | None:
    return next((unit for unit, spellings in _SPELLINGS.items() if re.fullmatch(spellings, word)), None)
