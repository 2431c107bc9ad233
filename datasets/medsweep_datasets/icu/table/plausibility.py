"""Times that parse, and that were probably meant otherwise."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.clock import SECONDS_IN, Clock, gap_seconds
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import refuse_row
from medsweep_datasets.raw.files import AnyFile

_DAY = SECONDS_IN["days"]
_MISTYPED_MONTH = 25 * _DAY
_GAP_IN_STAYS = 10
_GAP_IN_STEPS = 600


def refuse_two_readings(file: AnyFile, clock: Clock, spans: pd.DataFrame) -> None:
    """`spans` has each stay's first and last second."""
    # Within one date, the order of day and month changes no time since admission.
    if clock.ambiguity and (spans["first"] // _DAY != spans["last"] // _DAY).any():
        raise clock.ambiguity
    if clock.may_be_time_of_day and spans["last"].max() <= _DAY:
        raise InputError(
            f"{file.path}: column {clock.layout.time} never passes 24:00, so it may be the time of day. If it is, name "
            "the date's column with --day. If it counts from admission, give --time-unit hours."
        )


def longest_gap(layout: Layout, lasting: pd.Series, step: int) -> float:
    """The most seconds between two of a stay's rows that are not taken for a mistyped month or year."""
    if layout.max_gap:
        return gap_seconds(layout.max_gap)
    return max(_MISTYPED_MONTH, min(_GAP_IN_STAYS * lasting.median(), _GAP_IN_STEPS * step))


def refuse_stray_dates(file: AnyFile, column: str, stays: Iterable[pd.Series], gap: float, longest: int) -> None:
    """Each of `stays` has its seconds by row. One may last `longest`, with up to `gap` between two rows."""
    strays: dict[int, int] = {}
    for seconds in (stay.sort_values() for stay in stays):
        gaps = np.diff(seconds, prepend=seconds.iloc[0])
        after = int(gaps.argmax())
        row = seconds.index[after if 2 * after >= len(seconds) else max(after - 1, 0)]  # on the side with fewer rows
        if (span := gaps.sum()) > longest:
            limit = f"{span // _DAY:,} days, and the limit is {longest // _DAY:,}"
            refuse_row(file, row, column, f"this date makes its stay last {limit}. Check its year")
        if gaps[after] > gap:
            strays[row] = int(gaps[after])
    if strays:
        row, *others = sorted(strays)
        more = f" So are {len(others):,} more, such as in row {others[0]}." if others else ""
        fault = (
            f"this date is {strays[row] // _DAY:,} days from the rest of its stay.{more} Check the month and the year. "
            f"If such gaps are real, give --max-gap {max(strays.values()) // _DAY + 1}d"
        )
        refuse_row(file, row, column, fault)
