"""The labels in a user's tables, and the kind of outcome that they are."""

from collections import Counter

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.preprocessing import Variable
from medsweep_datasets.icu.table.ids import grown
from medsweep_datasets.icu.table.values import NINES, YES_OR_NO, ValueReader
from medsweep_datasets.raw.cells import distinct_cells, refuse_cell
from medsweep_datasets.raw.tables import Table

_WORDS = YES_OR_NO | dict.fromkeys(("dead", "died", "deceased", "expired"), "1") | {"alive": "0", "survived": "0"}
_FEWEST_CHANGING_STAYS = 10  # fewer may be slips
_MOST_VALUES_COUNTED = 5
_ONE_OUTCOME = "If only events are listed, write 0 for the other stays. Or leave out --label and --outcomes"
_PER_STEP = "If it is a label for each step, put it in --outcomes, with the column of times"
_SLIPS = 0.1  # of the labels, at most, are neither 0 nor 1 where that is a fault and no third level


class Labels:
    """An outcome is for each step if its labels have times, and change within stays."""

    def __init__(self, values: ValueReader) -> None:
        self._values, self._name, self._path = values, "", ""
        self._first, self._changes = np.zeros(0), np.zeros(0, bool)  # by the stay's number
        self._counts, self._places = Counter[float](), dict[float, str]()  # of the first distinct values
        self._conflict, self._untimed = "", ""  # where a label first changes, and first has no time
        self._has_words = self._is_declared = False

    def add(self, table: Table, cells: pd.Series, stays: np.ndarray) -> np.ndarray:
        """Gives each row's label, or NaN."""
        self._name, self._path = self._name or str(cells.name), table.file.path
        try:
            (labels,) = self._values.numbers(table, {str(cells.name): cells}, _WORDS).values()
        except InputError as error:
            raise InputError(f"{error} A label is a number, yes or no, dead or alive, or --missing.") from None
        if (wrong := np.abs(labels) > Variable.high).any():
            refuse_cell(table.file, cells, wrong, f"is over {Variable.high:g}, which is the limit for a label")
        if cells.dtype.kind not in "biuf":
            self._has_words |= distinct_cells(cells)[0].str.lower().isin(_WORDS).any()

        known = ~np.isnan(labels) & (stays >= 0)
        found, own, rows = labels[known], stays[known], cells.index[known]
        for value, first, count in zip(*np.unique(found, return_index=True, return_counts=True), strict=True):
            if value in self._counts or len(self._counts) < _MOST_VALUES_COUNTED:
                self._counts[value] += count
                self._places.setdefault(value, self._place(rows[first]))
        length = own.max(initial=-1) + 1
        self._first, self._changes = grown(self._first, length, np.nan), grown(self._changes, length, False)
        is_new = np.isnan(self._first[own]) & ~pd.Series(own).duplicated().to_numpy()
        self._first[own[is_new]] = found[is_new]
        if (differs := self._first[own] != found).any():
            self._changes[own[differs]] = True
            self._conflict = self._conflict or self._place(rows[differs][0])
        return labels

    def note_times(self, untimed_rows: pd.Index, is_outcome_table: bool) -> None:
        """Of the labels last added. A table of outcomes with times declares them to be for each step."""
        if len(untimed_rows):
            self._untimed = self._untimed or self._place(untimed_rows[0])
        self._is_declared |= is_outcome_table and not len(untimed_rows)

    @property
    def by_stay(self) -> pd.Series:
        """Each stay's first label, by its number."""
        return pd.Series(self._first).dropna()

    def outcome(self) -> Outcome | None:
        """Once all are added."""
        if not self._name:
            return None
        if len(self._counts) < 2:
            fault = "gives all stays one outcome" if self._counts else "is empty"
            raise InputError(f"{self._path}: column {self._name} {fault}. {_ONE_OUTCOME}.")
        others = [value for value in self._counts if value not in (0, 1)]
        if others and (advice := self._why_no_number(others)):
            raise InputError(f"{self._places[others[-1]]}: this label is not 1 or 0, {advice}.")
        changing = self._changes.sum()
        is_regular = self._is_declared or changing >= _FEWEST_CHANGING_STAYS or 2 * changing > len(self.by_stay)
        if changing and not (is_regular and not self._untimed):
            advice = f"A label for each step needs a time, and {self._untimed} has none" if is_regular else _PER_STEP
            raise InputError(
                f"{self._conflict}: this cell differs from an earlier row of the same stay, and a stay can have only "
                f"one. {advice}."
            )
        return Outcome(self._name, "number" if others else "binary", per_step=bool(changing))

    def _why_no_number(self, others: list[float]) -> str:
        if len(self._counts) == 2:
            return "and the column has only two values. Write 1 for an event and 0 for none"
        is_slip = sum(self._counts[value] for value in others) < _SLIPS * self._counts.total()
        is_code = {*others} <= {-1, -9, 9, 99, *NINES}
        is_mostly_binary = len(others) == len(self._counts) - 2 and len(self._counts) < _MOST_VALUES_COUNTED
        if self._has_words or (is_mostly_binary and (is_slip or is_code)):
            return "as the others are. Correct it or, if it stands for an unknown outcome, name it with --missing"
        return ""

    def _place(self, row: int) -> str:
        return f"{self._path}, row {row}, column {self._name}"


def on_steps(seconds: np.ndarray, labels: np.ndarray, step: int, is_gridded: bool, outcome: Outcome) -> np.ndarray:
    """One stay's labels, each on the last step that holds no measurement from after its time: (steps,).

    That is its own step if the measurements `is_gridded`, and so lie at their steps' starts. Else it is the one before.
    """
    steps = (seconds // step).astype(np.int64) - (not is_gridded)
    found = pd.Series(labels[steps >= 0], dtype=float).groupby(steps[steps >= 0])
    by_step = found.max() if outcome.kind == "binary" else found.mean()
    return by_step.reindex(range(steps.max(initial=-1) + 1)).to_numpy(np.float32)
