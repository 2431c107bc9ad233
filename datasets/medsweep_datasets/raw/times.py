"""Timestamps as databases and spreadsheets write them."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from medsweep_datasets.raw.cells import refuse_cell, written_cells
from medsweep_datasets.raw.files import AnyFile

DateOrder = Literal["day-first", "month-first"]

_YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(\D|$)"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})(\D|$)"
_SHORT_YEAR = r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)(\D|$)"
_NAMED_MONTH = r"(\d\d?\.?[ -]?[A-Z]{3,9}\.?[ -]?|[A-Z]{3,9}\.? \d\d?,? )(\d{4}|\d\d)( .*)?"
_ZONED = r".*\d:\d\d(:[\d.]+)? ?(Z|[+-]\d\d(:?\d\d)?)"
_FORMATS = ("ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p")
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def has_dates(cells: pd.Series) -> bool:
    """Going by the first that is not empty."""
    first = _tidied(written_cells(cells).head(1))
    return bool(first.str.match(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}$").any())


def date_order(
    file: AnyFile, parts: Iterable[pd.Series], advice: str = "Write dates as 2024-01-31"
) -> DateOrder | None:
    """What a column's dates show, as 31/01/2024 does. None if they need no order, and a refusal if they do not say."""
    unclear = None
    for cells in parts:
        text = written_cells(cells) if cells.dtype.kind != "M" else pd.Series(dtype=str)
        tidied = _tidied(text)
        dates = tidied[tidied.str.match(_YEAR_LAST)]
        if dates.empty:
            if len(text) and unclear is None:
                return None
            continue
        first, second = (dates.str.replace(f"{_YEAR_LAST}.*", part, regex=True).astype(int) for part in (r"\1", r"\2"))
        # No locale writes the month first between points.
        days_first, months_first = ((first > 12) | dates.str.match(r"\d+\.")).sum(), (second > 12).sum()
        if days_first or months_first:
            return "day-first" if days_first >= months_first else "month-first"
        if unclear is None and (first != second).any():
            unclear = text[dates.index][first != second]
    if unclear is not None:
        fault = f"is an ambiguous date: no row shows whether the day or the month comes first. {advice}"
        refuse_cell(file, unclear, np.ones(len(unclear), bool), fault)
    return None


def as_seconds(file: AnyFile, cells: pd.Series, order: DateOrder | None = None) -> np.ndarray:
    """Since 1970, in float64, and NaN where empty. A time with no zone is taken as it stands."""
    times = cells if cells.dtype.kind == "M" else _parse(file, cells, order).reindex(cells.index)
    return (pd.to_datetime(times, utc=True) - _EPOCH).dt.total_seconds().to_numpy()


def _parse(file: AnyFile, cells: pd.Series, order: DateOrder | None) -> pd.Series:
    written = written_cells(cells)
    text = written
    if not written.str.fullmatch(r"\d{4}-\d\d-\d\d[ T][\d:.]+").all():
        order = order or date_order(file, [cells])
        text = _tidied(written).str.replace(_YEAR_FIRST, r"\1-\2-\3\4", regex=True)
        text = text.str.replace(_YEAR_LAST, r"\3-\1-\2\4" if order == "month-first" else r"\3-\2-\1\4", regex=True)
        if 0 < (zoned := text.str.fullmatch(_ZONED)).mean() < 1:
            refuse_cell(file, written, zoned != (zoned.mean() > 0.5), "differs from other rows in giving a time zone")

    times = pd.Series(pd.NaT, text.index, "datetime64[us, UTC]")
    # "mixed" guesses, so it gets only the dates whose month is a word.
    for pattern, form in (*((_YEAR_FIRST, form) for form in _FORMATS), (f"{_NAMED_MONTH}$", "mixed")):
        if len(left := text[times.isna()]) and len(left := left[left.str.match(pattern)]):
            times[left.index] = pd.to_datetime(left, format=form, errors="coerce", utc=True).dt.as_unit("us")
    if (wrong := times.isna()).any():
        kind = f"{order} date" if order else "date"
        refuse_cell(file, written, wrong, f"is not a {kind} and time, such as 2024-01-31 07:30")
    return times


def _tidied(text: pd.Series) -> pd.Series:
    """Only differences of times matter, so a year of two digits may be in any century."""
    text = text.str.upper().str.replace(",?[\\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+", " ", regex=True)
    return (
        text.str.replace(" ?UTC$", "Z", regex=True)
        .str.replace(r"^(\d\d?[A-Z]{3}\d+):", r"\1 ", regex=True)  # SAS's 27JUN2023:11:28:00
        .str.replace(r" (\d\d?)\.(\d\d)\.(\d\d)", r" \1:\2:\3", regex=True)  # Oracle's 11.28.00
        .str.replace(_SHORT_YEAR, r"\1_\2\3", regex=True)
        .str.replace("_", "20")
    )
