"""Timestamps as databases and spreadsheets write them. pandas reads each part by a stated format, and guesses none."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import distinct_cells, refuse_cell, spread
from medsweep_datasets.raw.files import AnyFile

DateOrder = Literal["day-first", "month-first"]

_PLAIN_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+)?"
_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
_PARTS = rf"^(?P<date>.+?)(?:(?:[ :]|(?<=\d)T| AT )(?P<clock>{_CLOCK}) ?(?P<zone>.*))?$"

# A date's punctuation becomes spaces, and a clock's colons.
_NUMBERED = {"day-first": ["%d %m %Y", "%d %m %y"], "month-first": ["%m %d %Y", "%m %d %y"]}
_NAMED = product(["", "%a ", "%A "], ["%d {} {}", "{} %d {}", "%d{}{}"], ["%b", "%B"], ["%Y", "%y"])
_CLEAR_DATES = ["%Y %m %d", *(weekday + form.format(month, year) for weekday, form, month, year in _NAMED)]
_CLOCKS = [form.format(end) for end in ("", ":%S", ":%S:%f") for form in ("%H:%M{}", "%I:%M{}%p")]

# Hours east of Greenwich. A name that several countries use matters only beside its own summer time.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2}
_ZONES |= {"EET": 2, "EEST": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_EPOCH = pd.Timestamp(0, unit="s")


@dataclass(frozen=True)
class DateStyle:
    """What a user has said of a column's timestamps. `zone` is that of times which name none."""

    order: DateOrder | None = None
    format: str | None = None
    zone: str | None = None


def has_dates(cells: pd.Series) -> bool:
    """Going by the first that is not empty."""
    if cells.dtype.kind in "biufmM":
        return cells.dtype.kind == "M"
    dates = _parts(distinct_cells(cells)[0].head(1))["date"]
    is_numbered = dates.str.fullmatch(r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4},?").any()
    return bool(is_numbered or _by_formats(_spaced(dates), _CLEAR_DATES).notna().any())


def has_clocks(cells: pd.Series) -> bool:
    """Whether any of these dates comes with a time of day."""
    return bool((_parts(distinct_cells(cells)[0])["clock"] != "").any())


def has_zones(cells: pd.Series, style: DateStyle) -> bool:
    if cells.dtype.kind == "M":
        return cells.dt.tz is not None
    if style.format:
        return "%z" in style.format.lower()
    return bool((_parts(distinct_cells(cells)[0].head(1))["zone"] != "").any())


def date_order(
    file: AnyFile, parts: Iterable[pd.Series], advice: str = "Write dates as 2024-01-31"
) -> DateOrder | None:
    """What a column's dates show, as 31/01/2024 does. None if they need no order, and a refusal if they do not say."""
    unclear = None
    for cells in parts:
        if cells.dtype.kind == "M":
            return None
        text = distinct_cells(cells)[0]
        dates = _parts(text[~text.str.match(r"\d{4}")])["date"]
        day_first, month_first = (_by_formats(_spaced(dates), formats) for formats in _NUMBERED.values())
        if len(text) and unclear is None and day_first.isna().all() and month_first.isna().all():
            return None
        # No locale writes the month first between points.
        for_day = (day_first.notna() & (month_first.isna() | dates.str.match(r"\d+\."))).sum()
        for_month = (month_first.notna() & day_first.isna()).sum()
        if for_day or for_month:
            return "day-first" if for_day >= for_month else "month-first"
        if unclear is None and (differ := day_first.notna() & (day_first != month_first)).any():
            unclear = text[dates.index][differ]
    if unclear is not None:
        fault = f"is an ambiguous date: no row shows whether the day or the month comes first. {advice}"
        refuse_cell(file, unclear, np.ones(len(unclear), bool), fault)
    return None


def as_seconds(file: AnyFile, cells: pd.Series, style: DateStyle | None = None) -> np.ndarray:
    """Since 1970, in float64, and NaN where empty. A time with no zone is taken as it stands."""
    style = style or DateStyle()
    if cells.dtype.kind == "M":
        return _since_1970(file, cells, cells, style.zone).to_numpy()
    text, places = distinct_cells(cells)
    if style.format or text.str.fullmatch(_PLAIN_ISO).all():
        try:
            times = pd.to_datetime(text, format=style.format or "ISO8601", errors="coerce", utc=has_zones(text, style))
        except ValueError:
            raise InputError(f"--time-format takes codes such as '%Y%m%d %H%M', not {style.format!r}.") from None
        seconds = _since_1970(file, text, times, style.zone)
    else:
        seconds = _from_parts(file, text, order := style.order or date_order(file, [text]), style.zone)
        style = DateStyle(order)
    if (wrong := seconds.isna()).any():
        kind = f"{style.order} date" if style.order else "date"
        fault = f"is not a {kind} and time, such as 2024-01-31 07:30. --time-format describes another form"
        refuse_cell(file, text, wrong, "does not fit --time-format" if style.format else fault)
    return spread(seconds, places)


def time_of_day(text: pd.Series) -> pd.Series:
    """In seconds, and NaN for what is none."""
    clocks = text.str.upper().str.replace(r"[.,]", ":", regex=True).str.replace(r"[^\w:]", "", regex=True)
    is_midnight = clocks.str.fullmatch("24:00(:00)?")
    times = _by_formats(clocks, _CLOCKS)
    return (times - times.dt.normalize()).dt.total_seconds().mask(is_midnight, 86_400)


def _from_parts(file: AnyFile, text: pd.Series, order: DateOrder | None, zone: str | None) -> pd.Series:
    parts = _parts(text)
    days = _by_formats(_spaced(parts["date"]), [*_NUMBERED[order or "day-first"], *_CLEAR_DATES])
    times = days + pd.to_timedelta(time_of_day(parts["clock"].replace("", "0:00")), "s").dt.as_unit("us")
    is_zoned = parts["zone"] != ""
    if not zone and 0 < (share := is_zoned[times.notna()].mean()) < 1:
        fault = "differs from other rows in giving a time zone. Name that of the others with --timezone"
        refuse_cell(file, text, (is_zoned != (share > 0.5)) & times.notna(), fault)
    offsets = parts["zone"].map({name: _offset(name) for name in parts["zone"].unique()}).astype(float)
    if (wrong := is_zoned & offsets.isna() & times.notna()).any():
        refuse_cell(file, text, wrong, "has a time zone that is not known. Write it as an offset, such as +05:30")
    return _since_1970(file, text, times.mask(is_zoned), zone).fillna((times - _EPOCH).dt.total_seconds() - offsets)


def _offset(zone: str) -> float:
    """In seconds. GMT+1 is an hour east, as people mean it."""
    fields = re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", zone)
    if fields:
        return float(f"{fields[1]}{int(fields[2]) * 3600 + int(fields[3] or 0) * 60}")
    return _ZONES.get(zone, np.nan) * 3600


def _since_1970(file: AnyFile, cells: pd.Series, times: pd.Series, zone: str | None) -> pd.Series:
    if times.dt.tz is None and zone:
        # The hour that comes twice is taken for the later, so that nothing is known before it was.
        local = times.dt.tz_localize(zone, ambiguous=np.zeros(len(times), bool), nonexistent="NaT")
        if (wrong := local.isna() & times.notna()).any():
            refuse_cell(file, cells, wrong, f"is a time that the clocks of {zone} skipped")
        times = local
    return ((times if times.dt.tz is None else times.dt.tz_convert(None)) - _EPOCH).dt.total_seconds()


def _parts(text: pd.Series) -> pd.DataFrame:
    spaces = ",?[\\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+"
    return text.str.upper().str.replace(spaces, " ", regex=True).str.extract(_PARTS).fillna("")


def _spaced(dates: pd.Series) -> pd.Series:
    return dates.str.replace(r"[-/., ]+", " ", regex=True).str.strip()


def _by_formats(text: pd.Series, formats: Sequence[str]) -> pd.Series:
    """By the first that fits, and NaT where none does."""
    codes, distinct = pd.factorize(text)
    times = np.full(len(distinct), np.datetime64("NaT", "us"))
    is_word = ~distinct.str.contains(r"\d")  # pandas reads "now" and "today" in any format
    for form in formats:
        if (left := np.isnat(times) & ~is_word).any():
            times[left] = pd.to_datetime(distinct[left], format=form, errors="coerce")
    return pd.Series(times[codes], text.index)
