"""Which column of a static table says when a stay starts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.clock import Clock
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import written_cells
from medsweep_datasets.raw.names import plain, words_of
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.raw.times import time_of_day

_ADMISSION = re.compile(r"(?<!re)admi(t|ss)|\badm\b|\bin ?time\b|^((stay|icu|visit|encounter) )?start")
_LEAST_DATE = 20_000  # as a number: a spreadsheet's day in 1954


def admission_clock(table: Table, own: Layout, firsts: Mapping[str, pd.Series], dated: Sequence[str]) -> Clock | None:
    """`firsts` has the first cells of each column that it may be, and `dated` names those that hold dates.

    The date and the time of day may have a column each.
    """
    named = [name for name in firsts if plain(name) == plain(own.time) or _ADMISSION.search(" ".join(words_of(name)))]
    clocks = [name for name in named if _is_time_of_day(firsts[name])]
    days = [name for name in named if name in dated] or [name for name in named if _is_numbered_date(firsts[name])]
    if own.admission and plain(own.admission) not in map(plain, clocks):
        if own.admission not in table:
            return None
        days, clocks = [own.admission], [name for name in clocks if plain(own.admission) in map(plain, days)]
    if not (days or dated):
        return None
    if len(days) != 1:
        raise InputError(
            f"{table.file.path} has dates in {', '.join(dated or days)}. Name the one at which a stay starts with "
            "--admission. If there is none, leave them out with --ignore."
        )
    clock = Clock(table, timed_by(own, days[0], own.time_unit))
    if not clock.has_dates:
        raise InputError(f"{table.file.path}: column {days[0]} holds no dates, which --admission needs.")
    if clock.has_only_days and len(clocks) == 1:
        return Clock(table, replace(timed_by(own, clocks[0], None), day=days[0]))
    return clock


def timed_by(layout: Layout, column: str, unit: str | None) -> Layout:
    return replace(layout, time=column, time_unit=unit, day=None, inputs=(), label=None, variable=None, value=None)


def _is_time_of_day(cells: pd.Series) -> bool:
    first = written_cells(cells).head(1)
    return bool(first.str.contains(":").any() and time_of_day(first).notna().any())


def _is_numbered_date(cells: pd.Series) -> bool:
    whole = written_cells(cells).str.extract(r"^(\d+)(?:[.,]\d+)?$")[0].astype(float)
    return bool(whole.notna().any() and whole.median() > _LEAST_DATE)
