"""The columns of a user's tables that are static inputs."""

import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.static import StaticValues
from medsweep_datasets.icu.table.ids import PerStay
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.roles import is_an_id, names_a_later_fact, names_a_patient, tells_the_outcome
from medsweep_datasets.icu.table.values import NINES, ValueReader, refuse_a_stand_in
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.tables import Table

MAX_INPUTS = 200
MAX_CATEGORIES = 500

_COPY_OF_THE_LABEL = 0.98  # an AUROC


class StaticColumns:
    """A column holds numbers if most of its cells are, and else categories."""

    def __init__(self, layout: Layout, values: ValueReader) -> None:
        self._layout, self._reader = layout, values
        self._columns: dict[str, tuple[str, PerStay]] = {}  # by plain name
        self._first_text: dict[str, str] = {}

    def add(self, table: Table, stays: np.ndarray, cells: pd.Series) -> None:
        key = plain(cells.name)
        _, column = self._columns.setdefault(key, (str(cells.name), PerStay(" value of a static input")))
        if len(self._columns) > MAX_INPUTS:
            raise InputError(f"{table.file.path} has over {MAX_INPUTS} static inputs, which is the limit.")
        values = self._reader.numbers_or_categories(table, cells)
        if key not in self._first_text and (is_text := _is_text(values)).any():
            self._first_text[key] = f"{table.file.path}, row {values.index[is_text][0]}, column {cells.name}"
        column.add(table.file, stays, values)

    def by_stay(self, ids: Sequence[str], labels: pd.Series) -> StaticValues:
        """`labels` are those of an outcome for each stay, by its number."""
        found = {name: pd.Series(dict(column.items()), dtype=object) for name, column in self._columns.values()}
        declared = {plain(name) for name in self._layout.inputs}
        reasons = {name: _why_no_input(name, values, labels) for name, values in found.items()}
        if suspects := {name: why for name, why in reasons.items() if why and plain(name) not in declared}:
            raise InputError(self._refusal(suspects))
        typed = {name: self._of_one_kind(name, values) for name, values in found.items()}
        return {name: {ids[stay]: value for stay, value in values.items()} for name, values in typed.items()}

    def _of_one_kind(self, name: str, values: pd.Series) -> pd.Series:
        is_text = _is_text(values)
        if not is_text.any():
            refuse_a_stand_in(name, values.max(), values[~values.isin(NINES)].max())
            return values
        if is_text.mean() < 0.5:
            raise InputError(
                f"{self._first_text[plain(name)]}: this cell is not a number, as most others are. Correct it or, "
                "if it stands for an unknown value, name it with --missing."
            )
        if values.nunique() > MAX_CATEGORIES:
            raise InputError(f"{name} has over {MAX_CATEGORIES} categories, which is the limit. Give --ignore {name}.")
        return values.map(lambda value: value if isinstance(value, str) else f"{value:g}")

    def _refusal(self, suspects: dict[str, str]) -> str:
        patients = [] if self._layout.patient else [name for name in suspects if names_a_patient(name)][:1]
        flags = (f"--{'patient' if name in patients else 'ignore'} {shlex.quote(name)}" for name in suspects)
        return "\n".join(
            [
                "These static columns do not look like inputs that are known at admission:",
                *(f"  {name} {why}" for name, why in suspects.items()),
                "--patient keeps a patient's stays in one split, --ignore leaves a column out, and --input keeps it. "
                "Check these, and add them:",
                f"  {' '.join(flags)}",
            ]
        )


def _why_no_input(name: str, values: pd.Series, labels: pd.Series) -> str:
    has_text = _is_text(values).mean() >= 0.5
    if is_an_id(name, values) or (has_text and values.nunique() > max(20, len(values) / 2)):
        return "looks like an id or free text"
    if names_a_later_fact(name):
        return "is named like something that is known only later"
    codes = pd.Series(pd.factorize(values)[0], values.index)
    is_copy = values.nunique() <= 2 and tells_the_outcome(codes, labels, _COPY_OF_THE_LABEL)
    return "gives the label away" * bool(is_copy or (len(labels) and values.reindex(labels.index).eq(labels).all()))


def _is_text(values: pd.Series) -> pd.Series:
    return values.map(lambda value: isinstance(value, str)).astype(bool)
