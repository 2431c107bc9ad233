"""Times that parse, and that were probably meant otherwise."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.clock import NUMBERED_DATES, SECONDS_IN, Clock
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import AnyFile

# A mistyped year can leave a stay within its limit. It shows as a silence longer than both of these.
LONGEST_SILENCE_DAYS = 300
LONGEST_SILENCE_STEPS = 1000

_DAY = SECONDS_IN["days"]
_LONGEST_USUAL_STAY_DAYS = 30
_SUSPECT_SILENCE_DAYS = 25  # a mistyped month
_MOST_SUSPECTS = 5


def refuse_an_unlikely_reading(
    file: AnyFile, clock: Clock, last: pd.Series, lasting: pd.Series, step_seconds: int
) -> None:
    """`last` is each stay's last second, and `lasting` the seconds from its first to that."""
    column, usual = f"{file.path}: column {clock.layout.time}", lasting.median()
    if clock.is_unit_assumed and not step_seconds <= usual <= _LONGEST_USUAL_STAY_DAYS * _DAY:
        raise InputError(
            f"{column} does not name its unit, and in minutes the median stay would last {usual / 3600:,.1f} hours. "
            f"Give --time-unit seconds, minutes, hours or days. {NUMBERED_DATES}."
        )
    if clock.may_be_time_of_day and last.max() <= _DAY:
        raise InputError(
            f"{column} never passes 24:00, so it may be the time of day. If it is, name the date's column with --day. "
            "If it counts from admission, give --time-unit hours."
        )


def check_dates(
    file: AnyFile, column: str, lasting: pd.Series, times_of: Callable[[int], pd.Series], step: int, longest: int
) -> list[str]:
    """Refuses a mistyped year, and gives a note on what may be a mistyped month. All are in seconds, by stay or row."""
    silence, suspects = max(LONGEST_SILENCE_DAYS * _DAY, LONGEST_SILENCE_STEPS * step), list[int]()
    suspect = max(_SUSPECT_SILENCE_DAYS * _DAY, 10 * lasting.median())
    for place, (stay, span) in enumerate(lasting[lasting > min(silence, suspect)].sort_values(ascending=False).items()):
        if span <= silence and place >= _MOST_SUSPECTS:
            break
        seconds = times_of(stay).sort_values()
        gap = int(seconds.diff().max())
        farthest = seconds.iloc[[(seconds - seconds.median()).abs().argmax()]].rename(column)
        if span > longest or gap > silence:
            fault = f"is over {gap // _DAY:,} days from the rest of its stay"
            if span > longest:
                fault = f"makes its stay last {span // _DAY:,} days, and the limit is {longest // _DAY:,}"
            shown = farthest.map(lambda second: str(np.datetime64(second, "s")).replace("T", " "))
            refuse_cell(file, shown, np.array([True]), f"{fault}. Check its year")
        if gap > suspect:
            suspects.append(farthest.index[0])
    rows = ", ".join(map(str, suspects[:_MOST_SUSPECTS]))
    return [f"Check the dates of these rows, which lie weeks from the rest of their stays: {rows}."] * bool(suspects)
