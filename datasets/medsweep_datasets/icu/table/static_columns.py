"""The columns of a user's tables that are static inputs."""

import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.static import StaticValues
from medsweep_datasets.icu.static_input import as_category
from medsweep_datasets.icu.table.ids import PerStay
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.roles import is_an_id, names_a_later_fact, names_a_patient, tells_the_outcome
from medsweep_datasets.icu.table.values import NINES, ValueReader, refuse_a_stand_in
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.tables import Table

MAX_INPUTS = 200
MAX_CATEGORIES = 500

_GIVES_AWAY = 0.95  # an AUROC that nothing known at admission reaches alone
_STAYS_OF_A_CATEGORY = 20  # on average. With fewer, categories fit any labels.
_LEAST_ID = 1000


class StaticColumns:
    """A column holds numbers if most of its cells are, and else categories."""

    def __init__(self, layout: Layout, values: ValueReader, is_closed: bool) -> None:
        self._layout, self._reader, self._is_closed = layout, values, is_closed
        self._columns: dict[tuple[str, bool], tuple[str, PerStay]] = {}  # by plain name, and whether it is by patient
        self._first_text: dict[str, str] = {}

    def add(self, table: Table, stays: np.ndarray, cells: pd.Series, by_patient: bool = False) -> None:
        """With `by_patient`, `stays` are the numbers of patients."""
        key = plain(cells.name)
        if (key, not by_patient) in self._columns:
            raise InputError(f"{table.file.path}: {cells.name} is given for patients and for stays. Rename one.")
        _, column = self._columns.setdefault((key, by_patient), (str(cells.name), PerStay(" value of a static input")))
        if len(self._columns) > MAX_INPUTS:
            raise InputError(f"{table.file.path} has over {MAX_INPUTS} static inputs, which is the limit.")
        values = self._reader.numbers_or_categories(table, cells)
        if key not in self._first_text and (is_text := _is_text(values)).any():
            self._first_text[key] = f"{table.file.path}, row {values.index[is_text][0]}, column {cells.name}"
        column.add(table.file, stays, values)

    def by_stay(self, ids: Sequence[str], patients: pd.Series, labels: pd.Series) -> StaticValues:
        """`patients` and the `labels` of an outcome for each stay are by the stay's number."""
        found = {}
        for (_, by_patient), (name, column) in self._columns.items():
            values = column.by_stay(object)
            found[name] = patients.map(values).dropna().astype(object) if by_patient else values
        if not self._is_closed:
            self._refuse_suspects(found, labels)
        typed = {name: self._of_one_kind(name, values) for name, values in found.items()}
        return {name: {ids[stay]: value for stay, value in values.items()} for name, values in typed.items()}

    def _refuse_suspects(self, found: dict[str, pd.Series], labels: pd.Series) -> None:
        declared = {plain(name) for name in (*self._layout.inputs, *self._layout.categories)}
        if unmet := [name for name in self._layout.categories if plain(name) not in map(plain, found)]:
            raise InputError(f"There is no static input {', '.join(unmet)} for --category.")
        reasons = {name: _why_no_input(name, values, labels) for name, values in found.items()}
        if suspects := {name: why for name, why in reasons.items() if why and plain(name) not in declared}:
            raise InputError(self._refusal(suspects))

    def _of_one_kind(self, name: str, values: pd.Series) -> pd.Series:
        is_text, is_category = _is_text(values), plain(name) in map(plain, self._layout.categories)
        if not (is_text.any() or is_category):
            refuse_a_stand_in(name, values.max(), values[~values.isin(NINES)].max())
            return values
        if is_text.mean() < 0.5 and not is_category:
            raise InputError(
                f"{self._first_text[plain(name)]}: this cell is not a number, as most others are. Correct it or, "
                "if it stands for an unknown value, name it with --missing. If the column holds codes, give "
                f"--category {shlex.quote(name)}."
            )
        if values.nunique() > MAX_CATEGORIES:
            raise InputError(f"{name} has over {MAX_CATEGORIES} categories, which is the limit. Give --ignore {name}.")
        return values.map(as_category)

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
    is_text, distinct = _is_text(values), values.nunique()
    has_text = bool(is_text.any())
    is_numbering = not has_text and bool((values % 1 == 0).all() and (values >= _LEAST_ID).all())
    is_varied = distinct > max(20, len(values) / (2 + is_numbering))
    if is_an_id(name, values) or (is_varied and (is_numbering or is_text.mean() >= 0.5)):
        return "looks like an id, a date or free text"
    if plain(name) in ("split", "fold"):
        return "looks like a split"
    if names_a_later_fact(name):
        return "is named like something that is known only later"
    if labels.empty:
        return ""
    forms = [] if has_text else [values.astype(float)]
    if distinct <= len(labels) / _STAYS_OF_A_CATEGORY:
        forms.append(labels.groupby(values.astype(str).reindex(labels.index), dropna=False).transform("mean"))
    is_copy = values.reindex(labels.index).eq(labels).all()
    return "gives the label away" * bool(is_copy or any(tells_the_outcome(form, labels, _GIVES_AWAY) for form in forms))


def _is_text(values: pd.Series) -> pd.Series:
    return values.map(lambda value: isinstance(value, str)).astype(bool)
