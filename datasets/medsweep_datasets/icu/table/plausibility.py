"""Times that parse, and that were probably meant otherwise."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.clock import DAY, Clock, duration_seconds
from medsweep_datasets.icu.table.layout import Layout

_MISTYPED_MONTH = 25 * DAY
_GAP_IN_STAYS = 10
_GAP_IN_STEPS = 600


def refuse_unlike_clocks(clocks: Sequence[Clock], admissions: Sequence[Clock], timezone: str | None) -> None:
    """Those of different tables must count from one moment."""
    dated = [clock for clock in (*clocks, *admissions) if clock.has_dates]
    if dated and not admissions and (counted := [clock for clock in clocks if not clock.has_dates]):
        raise InputError(
            f"{dated[0].table.file.path} has dates, and {counted[0].table.file.path} times since admission. Give each "
            "stay's admission time in a table of --static."
        )
    if not timezone and len(kinds := {clock.has_zones: clock.table.file.path for clock in dated}) > 1:
        raise InputError(f"The times of {kinds[True]} have a zone, and those of {kinds[False]} none. Give --timezone.")
    for clock in dated:
        if clock.ambiguity and len(dated) > 1:
            raise clock.ambiguity


def settle_whole_days(series: Sequence[Clock], labels: Sequence[Clock], admissions: Sequence[Clock], step: int) -> None:
    """Dates with no time of day, beside tables that have one. At midnight, a measurement would be known too early."""
    if all(clock.has_only_days for clock in (*series, *labels, *admissions) if not clock.is_empty):
        return
    for clock in admissions:
        if clock.has_only_days and step < DAY:
            raise InputError(
                f"{clock.table.file.path}: column {clock.layout.time} has no time of day, so the hours of a stay are "
                f"not known. Add it or, to start each stay at its first measurement, give --ignore {clock.layout.time}."
            )
    for clock in series:
        if clock.has_only_days:
            clock.move_to_end_of_day()


def refuse_two_readings(clock: Clock, spans: pd.DataFrame, latest: float) -> None:
    """`spans` has each stay's first and last second, and `latest` is the last second in the clock's own table."""
    # Within one date, the order of day and month changes no time since admission.
    if clock.ambiguity and (spans["first"] // DAY != spans["last"] // DAY).any():
        raise clock.ambiguity
    if clock.may_be_time_of_day and latest <= DAY:
        raise InputError(
            f"{clock.table.file.path}: column {clock.layout.time} never passes 24:00, so it may be the time of day. If "
            "it is, name the date's column with --day. If it counts from admission, give --time-unit hours."
        )


def longest_gap(layout: Layout, lasting: pd.Series, step: int) -> float:
    """The most seconds between two of a stay's rows that are not taken for a mistyped month or year."""
    if layout.max_gap:
        return duration_seconds(layout.max_gap, "--max-gap")
    return max(_MISTYPED_MONTH, min(_GAP_IN_STAYS * lasting.median(), _GAP_IN_STEPS * step))


def refuse_stray_dates(stays: Iterable[np.ndarray], place: Callable[[np.void], str], gap: float, longest: int) -> None:
    """Each of `stays` has its records. One may last `longest`, with up to `gap` between two rows."""
    strays: list[tuple[int, str, int]] = []
    for records in (stay[np.argsort(stay["second"], kind="stable")] for stay in stays):
        gaps = np.diff(records["second"], prepend=records["second"][0])
        after = int(gaps.argmax())
        stray = records[after if 2 * after >= len(records) else max(after - 1, 0)]  # on the side with fewer rows
        if (span := gaps.sum()) > longest:
            limit = f"{span // DAY:,} days, and the limit is {longest // DAY:,}"
            raise InputError(f"{place(stray)}: this date makes its stay last {limit}. Check its year.")
        if gaps[after] > gap:
            strays.append((int(stray["row"]), place(stray), int(gaps[after])))
    if strays:
        (_, first, seconds), *others = sorted(strays)
        more = f" So are {len(others):,} more, such as in {others[0][1]}." if others else ""
        raise InputError(
            f"{first}: this date is {seconds // DAY:,} days from the rest of its stay.{more} Check the month and the "
            f"year. If such gaps are real, give --max-gap {max(seconds for *_, seconds in strays) // DAY + 1}d."
        )
