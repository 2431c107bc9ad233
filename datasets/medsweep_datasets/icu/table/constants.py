"""Columns that never change within a stay. An id or an outcome is such a column, and must not reach a model unasked."""

import shlex
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.measurements import Found, Measurements
from medsweep_datasets.icu.table.roles import is_an_id, names_a_patient, names_an_outcome, tells_the_outcome
from medsweep_datasets.icu.table.variables import Variables
from medsweep_datasets.raw.cells import distinct_cells

_SUMMARY: dict[str, np.ufunc] = {
    "low": np.minimum,
    "high": np.maximum,
    "first": np.minimum,
    "last": np.maximum,
    "rows": np.add,
}
_FEWEST_STAYS = 10
_MOST_SLIPS = 0.02  # of the stays, in which a mistyped cell may make a constant change
_CHANGES_TO_FORGET = 20  # stays, so that the first slips do not decide
_TELLING_AUROC = 0.8


class Constants:
    """Follows the tables' columns part by part, and forgets each one as soon as it plainly changes within stays.

    A variable of a long table counts as a column. Variables have their own numbers, and text has negative ones.
    """

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._text = dict[str, int]()
        self._wide: set[str] = set()  # variables that are columns
        self._faults: dict[str, InputError] = {}
        self._changing: set[int] = set()
        # An entry for each column and stay, in order of a key that has both.
        self._keys, self._summary = np.zeros(0, np.int64), {name: np.zeros(0) for name in _SUMMARY}

    def text_columns(self, table: Measurements) -> list[str]:
        """Those with no role that are not read as numbers."""
        return [name for name in (*table.unread, *table.faults) if not self._variables.has_role(name)]

    def add(
        self, table: Measurements, cells: dict[str, pd.Series], stays: np.ndarray, seconds: np.ndarray, measured: Found
    ) -> None:
        """`stays` and `seconds` have an entry for each row of `cells`."""
        found, self._faults = [measured], table.faults | self._faults
        self._wide.update(table.columns)
        for name in self.text_columns(table):
            if (number := self._text.setdefault(name, ~len(self._text))) not in self._changing:
                text, codes = distinct_cells(cells[name])
                places = np.flatnonzero(codes >= 0)
                hashes = pd.util.hash_array(text.to_numpy(object)).astype(float)[codes[places]]
                found.append((places, np.full(len(places), number), hashes))
        places, columns, values = map(np.concatenate, zip(*found, strict=True))
        if (followed := ~np.isin(columns, list(self._changing)) & (stays[places] >= 0)).any():
            places = places[followed]
            self._summarise(columns[followed], stays[places], seconds[places], values[followed])
        for name, fault in table.faults.items():
            if self._text[name] in self._changing:
                raise fault

    def refuse_text(self) -> None:
        for fault in self._faults.values():
            raise fault

    def refuse_unexplained(self, path: str, layout: Layout, spans: pd.DataFrame, labels: pd.Series) -> None:
        """`spans` has each stay's first and last second, and `labels` those of an outcome for each stay."""
        names, suspects = self._names, {}
        for number in np.unique(self._keys >> 32).tolist():
            name, own = names[number], self._of_column(number)
            if self._variables.has_role(name) or (_changes(own) and not names_a_patient(name)):
                continue
            if len(own) >= len(spans) and own["low"].nunique() == 1 and not names_a_patient(name):
                continue  # one value for all says nothing of any
            if (
                _is_repeated(own, spans)
                or names_a_patient(name)
                or (number >= 0 and tells_the_outcome(own["low"], labels, _TELLING_AUROC))
            ):
                suspects[name] = own["low"]
        if suspects:
            columns = {name: values for name, values in suspects.items() if name in self._text or name in self._wide}
            raise InputError(_refusal(path, layout, dict(sorted(suspects.items())), columns))
        self.refuse_text()

    @property
    def _names(self) -> dict[int, str]:
        return dict(enumerate(self._variables.names)) | {number: name for name, number in self._text.items()}

    def _of_column(self, number: int) -> pd.DataFrame:
        """By stay."""
        own = slice(*self._keys.searchsorted([number << 32, (number + 1) << 32]))
        return pd.DataFrame({name: found[own] for name, found in self._summary.items()}, self._keys[own] % 2**32)

    def _summarise(self, columns: np.ndarray, stays: np.ndarray, seconds: np.ndarray, values: np.ndarray) -> None:
        keys = np.concatenate([self._keys, (columns.astype(np.int64) << 32) + stays])
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=keys.min() - 1))
        self._keys = keys[order[starts]]
        for (name, merge), new in zip(
            _SUMMARY.items(), (values, values, seconds, seconds, np.ones(len(stays))), strict=True
        ):
            self._summary[name] = merge.reduceat(np.concatenate([self._summary[name], new])[order], starts)
        names, changed = self._names, self._keys[self._summary["low"] != self._summary["high"]] >> 32
        for number, count in zip(*(found.tolist() for found in np.unique(changed, return_counts=True)), strict=True):
            if count > _CHANGES_TO_FORGET and not names_a_patient(names[number]) and _changes(self._of_column(number)):
                self._changing.add(number)
        if not (kept := ~np.isin(self._keys >> 32, list(self._changing))).all():
            self._keys, self._summary = self._keys[kept], {name: found[kept] for name, found in self._summary.items()}


def _changes(own: pd.DataFrame) -> bool:
    """In more stays than mistyped cells explain. One slip must not turn an id or an outcome into a measurement."""
    repeated = own[own["rows"] > 1]
    steady = repeated.loc[repeated["low"] == repeated["high"], "low"]
    changed = len(repeated) - len(steady)
    # A rare event, such as a drug that few get, changes in few stays too. But the other stays then share one value.
    unusual = len(steady) - max(steady.value_counts(), default=0)
    return changed > min(max(1, _MOST_SLIPS * len(repeated)), unusual / 10)


def _is_repeated(own: pd.DataFrame, spans: pd.DataFrame) -> bool:
    """On several rows of most stays, or all through the stays that have it, as the date of a death is."""
    several, stay = int((own["rows"] > 1).sum()), spans.reindex(own.index)
    is_throughout = not ((own["first"] > stay["first"]) | (own["last"] < stay["last"])).any()
    # One value that comes and goes, such as "ventilated", is a measurement.
    if several > len(spans) / 2 and (is_throughout or own["low"].nunique() > 1):
        return True
    return is_throughout and several >= _FEWEST_STAYS


def _refusal(path: str, layout: Layout, suspects: Mapping[str, pd.Series], columns: Mapping[str, pd.Series]) -> str:
    """Only those of the `suspects` that are `columns` of the file can be its label or its patient."""
    roles = dict.fromkeys(suspects, "ignore")
    distinct = {name: values.nunique() for name, values in suspects.items()}
    if not layout.label:
        outcomes = [name for name in columns if distinct[name] == 2 and names_an_outcome(name)]
        roles |= dict.fromkeys(outcomes[:1], "label")
    if not layout.patient:
        roles |= dict.fromkeys(_likely_patients(columns)[:1], "patient")
    listed = (f"  {name}: {distinct[name]:,} distinct in {len(values):,} stays" for name, values in suspects.items())
    return "\n".join(
        [
            f"{path}: these never change within a stay, like an id or an outcome, so each needs a role:",
            *listed,
            "--patient is the patient's id, and keeps their stays in one split. --label is the outcome to predict. "
            "--input keeps one that is known at admission, such as age or sex. --ignore leaves one out. "
            "Check these, and add them:",
            "  " + " ".join(f"--{role} {shlex.quote(name)}" for name, role in roles.items()),
        ]
    )


def _likely_patients(suspects: Mapping[str, pd.Series]) -> Sequence[str]:
    """The likeliest first. Of two ids, a patient's has fewer values than an admission's."""
    ids = [name for name, values in suspects.items() if is_an_id(name, values)]
    return sorted(ids, key=lambda name: (not names_a_patient(name), suspects[name].nunique()))
