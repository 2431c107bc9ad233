"""A user's tables as stays, in memory that does not grow with their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import IO

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import Grid, Variable
from medsweep_datasets.icu.source import RawStay
from medsweep_datasets.icu.table.labels import on_steps
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.plausibility import longest_gap, refuse_stray_dates, refuse_two_readings
from medsweep_datasets.icu.table.reading import Reading
from medsweep_datasets.icu.table.sources import Paths, open_sources
from medsweep_datasets.icu.table.spool import LABEL, NO_TIME, Spool
from medsweep_datasets.icu.table.stay_rows import rows_as_given, rows_by_step
from medsweep_datasets.icu.table.variables import Variables
from medsweep_datasets.reader import Progress

MAX_GRID_CELLS = 4 * 10**9
MAX_CELLS_OF_A_STAY = 10**7
MEASUREMENTS_AT_ONCE = 500_000


class StayTable:
    def __init__(
        self,
        paths: Paths,
        layout: Layout,
        step_minutes: int,
        spool: IO[bytes],
        progress: Progress,
        described: Mapping[str, Variable],
        wanted: Sequence[str] = (),
        known: Sequence[str] = (),
    ) -> None:
        """`described` is by plain name. For a trained model, `wanted` are its variables, and `known` what else its
        training tables had.
        """
        self.sources, self._name = open_sources(paths, layout), ", ".join(map(str, paths.series))
        self._spool, self.variables = Spool(spool, 60 * step_minutes), Variables(layout, wanted, known)
        self.reading = reading = Reading(layout, step_minutes, self._spool, self.variables)
        reading.read(self.sources, progress)
        self.roster, self.dropped, self.spans = reading.roster, reading.dropped, self._spool.finish()
        left_out = np.setdiff1d(np.arange(len(self.roster.stays)), self.spans.index)
        unplaced = int(np.isnan(self.roster.admissions.numbers(left_out)).sum()) if self.roster.admission_clocks else 0
        self.dropped["stays with no admission time"] = unplaced
        self.dropped["stays with no measurement"] = len(left_out) - unplaced
        self.variables.refuse_absent(self._name, is_wide=not any(own.value for _, own in self.sources.series))
        self._refuse_nothing()
        self.variables.refuse_unmet_names(self._name)
        self.outcome = self.roster.labels.outcome()
        self._per_step = bool(self.outcome and self.outcome.per_step)
        self.labels = pd.Series(dtype=float) if self._per_step else self.roster.labels.by_stay
        if reading.constants:
            named = replace(layout, label=self.outcome.name if self.outcome else None)
            reading.constants.refuse_unexplained(self._name, named, self.spans, self.labels)
        self.variables.refuse_stand_ins(described)
        for clock, latest in reading.latest.items():
            if clock in reading.clocks[: len(self.sources.series)]:
                refuse_two_readings(clock, self.spans, latest)
        if any(clock.has_dates for clock in reading.clocks):
            self._refuse_stray_dates(layout)
        self._refuse_a_huge_grid()

    @property
    def notes(self) -> list[str]:
        reading, variables = self.reading, self.variables
        notes = [*dict.fromkeys(clock.note for clock in reading.clocks if not clock.is_empty)]
        if dated := [clock for clock in reading.clocks if clock.has_dates]:
            starts = [clock.layout.time for clock in self.roster.admission_clocks] or ["first measurement"]
            notes.append(f"Each stay starts at its {starts[0]}.")
            if not (dated[0].has_zones or dated[0].layout.timezone):
                notes.append("The times have no zone, so a change of the clocks is not undone. --timezone names one.")
        unread = [*dict.fromkeys([*reading.unread, *self.roster.unread, *variables.unknown.values()])]
        lists = {
            "Not read": unread,
            "Not an input, having the outcome's name": [*variables.as_outcomes],
            "Variables with no measurement": variables.unmeasured,
        }
        notes += [f"{what}: {', '.join(names)}." for what, names in lists.items() if names]
        return [*notes, *reading.values.notes, *self.sources.notes]

    @property
    def starts(self) -> pd.Series:
        """The second from which each stay counts."""
        return self.spans["first"] * self.reading.from_first

    @property
    def steps(self) -> pd.Series:
        """Up to each stay's last measurement."""
        return (self.spans["last"] - self.starts) // self.reading.step + 1

    @property
    def is_gridded(self) -> bool:
        """Whether every measurement lies at the start of its step."""
        return bool((self.spans["most offset"] == self.spans["least offset"] * self.reading.from_first).all())

    def labelled_before(self, steps: int) -> pd.Index:
        """The stays whose label, by its time in a table of outcomes, is older than some of their first `steps`."""
        if self._per_step or len(self.reading.clocks) == len(self.sources.series):
            return self.spans.index[:0]
        labelled = (self.spans["last label"] - self.starts) // self.reading.step + 1
        return labelled.index[(self.spans["last label"] > NO_TIME) & (labelled < self.steps.clip(upper=steps))]

    def stays(self, grid: Grid, spelled: Sequence[str], chosen: pd.Index | None = None) -> Iterator[RawStay]:
        """In the order of the files, with a column for each of the grid's variables, which are `spelled` so here."""
        place = {name: column for column, name in enumerate(spelled)}
        column_of = np.array([place.get(name, -1) for name in self.variables.names])
        starts, steps, is_gridded = self.starts.to_dict(), self.steps.to_dict(), self.is_gridded
        for stay, parts in self._records(self.spans.index if chosen is None else chosen):
            labels, start = list[np.ndarray](), starts[stay]
            measured = self._measured(parts, start, labels)
            rows = None
            if isinstance(parts, list):
                measured = iter(whole := [*measured])
                rows = rows_as_given(whole[0], column_of, len(spelled))
            minutes, values = rows or rows_by_step(measured, column_of, grid, steps[stay])
            by_step = None
            if self.outcome and self._per_step:
                found = np.concatenate(labels)
                by_step = on_steps(found["second"], found["value"], self.reading.step, is_gridded, self.outcome)
            yield RawStay(self.roster.stays.names[stay], minutes, values, self._name, labels=by_step)

    def _measured(self, parts: Iterable[np.ndarray], start: int, labels: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Their measurements, with seconds that count from `start`. Their labels go to `labels`."""
        for part in (part.copy() for part in parts):
            part["second"] -= start
            is_label = part["variable"] == LABEL
            if self._per_step:
                labels.append(part[is_label & (part["second"] <= self.reading.longest)])
            yield part[~is_label]

    def _records(self, stays: pd.Index) -> Iterator[tuple[int, Iterable[np.ndarray]]]:
        """Each stay's: a list of one array or, if they are too many for memory, an iterator over parts."""
        counts = self.spans["count"]
        is_large = counts > MEASUREMENTS_AT_ONCE
        groups = (counts.cumsum() // MEASUREMENTS_AT_ONCE) + (is_large | is_large.shift(fill_value=False)).cumsum()
        for _, group in groups[groups.index.isin(stays)].groupby(groups):
            first, last = group.index[0], group.index[-1]
            if is_large[first]:
                yield first, self._spool.parts(first, last)
                continue
            records = self._spool.load(first, last)
            records = records[np.argsort(records["stay"], kind="stable")]
            ends = (np.ascontiguousarray(records["stay"]).searchsorted(group.index, side) for side in ("left", "right"))
            yield from ((stay, [records[start:end]]) for stay, start, end in zip(group.index, *ends, strict=True))

    def _place(self, record: np.void) -> str:
        clock = self.reading.clocks[record["file"]]
        return f"{clock.table.file.path}, row {record['row']}, column {clock.layout.day or clock.layout.time}"

    def _refuse_nothing(self) -> None:
        if len(self.spans):
            return
        if self.reading.constants:
            self.reading.constants.refuse_text()
        causes = "".join(
            f" It has {count:,} {reason}." for reason, count in (+self.dropped).items() if "admi" in reason
        )
        raise InputError(f"No stay in {self._name} has a measurement.{causes}")

    def _refuse_stray_dates(self, layout: Layout) -> None:
        def hourly(part: np.ndarray) -> np.ndarray:
            return part[np.unique(part["second"] // 3600, return_index=True)[1]]

        def measured(parts: Iterable[np.ndarray]) -> np.ndarray:
            found = self._measured(parts, 0, [])
            return next(found) if isinstance(parts, list) else reduce(lambda a, b: hourly(np.append(a, b)), found)

        lasting, longest = self.spans["last"] - self.spans["first"], self.reading.longest
        gap = longest_gap(layout, lasting, self.reading.step)
        suspects = (measured(parts) for _, parts in self._records(lasting.index[lasting > min(gap, longest)]))
        refuse_stray_dates(suspects, self._place, gap, longest)

    def _refuse_a_huge_grid(self) -> None:
        labelled = ((self.spans["last label"] - self.starts).clip(0, self.reading.longest) // self.reading.step) + 1
        cells = np.maximum(self.steps, labelled * self._per_step) * len(
            self.variables.names if self.variables.is_closed else self.variables.measured
        )
        if cells.max() > MAX_CELLS_OF_A_STAY:
            record = next(part for part in self._spool.parts(cells.idxmax(), cells.idxmax()) if len(part))[0]
            raise InputError(
                f"{self._place(record)}: this stay has {cells.max():,} cells (steps times variables), and the limit is "
                f"{MAX_CELLS_OF_A_STAY:,}. Take a longer --step, or fewer variables."
            )
        if cells.sum() > MAX_GRID_CELLS:
            raise InputError(
                f"{self._name} makes a grid of {cells.sum():,} cells (steps times variables), and the limit is "
                f"{MAX_GRID_CELLS:,}. Take a longer --step, or fewer stays or variables."
            )
