"""Columns that never change within a stay. An id or an outcome is such a column, and must not reach a model unasked."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.variables import Found, Variables
from medsweep_datasets.raw.cells import MISSING, as_text, words_of

_SUMMARY = {"low": "min", "high": "max", "first": "min", "last": "max", "rows": "sum"}
_FEWEST_STAYS = 10
_MOST_SLIPS = 0.02  # of the stays, in which a mistyped cell may make a constant change
_CHANGES_TO_FORGET = 20  # stays, so that the first slips do not decide
_TELLING_AUROC = 0.8
_BEYOND_CHANCE = 4  # standard errors

_ID_WORD = "(id|no|nr|num|number|key|code)"
_PERSON = "(patient|pat|pt|subject|subj|person)"
_PATIENT = re.compile(rf"(.* )?(mrn( {_ID_WORD})?|(unique)?pid|{_PERSON} ?{_ID_WORD})|patient|subject")
_ID = re.compile(rf"(.* )?{_ID_WORD}")
_OUTCOME = re.compile("died|dead|death|mortality|expire|outcome|label")


class Constants:
    """Follows a table's columns part by part, and forgets each one as soon as it plainly changes within stays.

    A variable of a long table counts as a column. Variables have their own numbers, and text has negative ones.
    """

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._text = {name: ~place for place, name in enumerate([*variables.columns, *variables.unread_columns])}
        self._changing: set[int] = set()
        self._summary: pd.DataFrame | None = None  # a row for each column and stay

    @property
    def text_columns(self) -> list[str]:
        """Those with no role that are not read as numbers."""
        variables = self._variables
        return [name for name in (*variables.unread_columns, *variables.faults) if not variables.has_role(name)]

    def add(self, cells: dict[str, pd.Series], stays: np.ndarray, seconds: np.ndarray, measured: Found) -> None:
        """`stays` and `seconds` have an entry for each row of `cells`."""
        found = [measured]
        for name in self.text_columns:
            if self._text[name] not in self._changing:
                text = as_text(cells[name])
                places = np.flatnonzero(~pd.Series(text, dtype=object).isin(MISSING))
                hashes = pd.util.hash_array(text[places]).astype(float)
                found.append((places, np.full(len(places), self._text[name]), hashes))
        places, columns, values = map(np.concatenate, zip(*found, strict=True))
        if (followed := ~np.isin(columns, list(self._changing)) & (stays[places] >= 0)).any():
            places = places[followed]
            self._summarise(columns[followed], stays[places], seconds[places], values[followed])
        for name, fault in self._variables.faults.items():
            if self._text[name] in self._changing:
                raise fault

    def refuse_unexplained(self, path: Path, layout: Layout, spans: pd.DataFrame, died: Mapping[int, bool]) -> None:
        """`spans` has each stay's first and last second."""
        assert self._summary is not None
        names, suspects = self._names, {}
        for number, rows in self._summary.groupby("column"):
            name, own = names[number], rows.droplevel("column")
            if self._variables.has_role(name) or (_changes(own) and not _names_a_patient(name)):
                continue
            if (
                _is_repeated(own, spans)
                or _names_a_patient(name)
                or (number >= 0 and _tells_the_outcome(own["low"], died))
            ):
                suspects[name] = own["low"]
        if suspects:
            columns = {name: values for name, values in suspects.items() if name in self._text}
            raise InputError(_refusal(path, layout, dict(sorted(suspects.items())), columns))
        self._variables.refuse_text()

    @property
    def _names(self) -> dict[int, str]:
        return dict(enumerate(self._variables.names)) | {number: name for name, number in self._text.items()}

    def _summarise(self, columns: np.ndarray, stays: np.ndarray, seconds: np.ndarray, values: np.ndarray) -> None:
        cells = pd.DataFrame({"column": columns, "stay": stays, "second": seconds, "value": values})
        summary = cells.groupby(["column", "stay"]).agg(
            low=("value", "min"),
            high=("value", "max"),
            first=("second", "min"),
            last=("second", "max"),
            rows=("value", "size"),
        )
        summary = pd.concat([self._summary, summary]).groupby(level=["column", "stay"]).agg(_SUMMARY)
        numbers, names = summary.index.get_level_values("column"), self._names
        changed = numbers[summary["low"] != summary["high"]].value_counts()
        for number in changed.index[changed > _CHANGES_TO_FORGET]:
            if not _names_a_patient(names[number]) and _changes(summary.loc[number]):
                self._changing.add(number)
        self._summary = summary[~numbers.isin(self._changing)]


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


def _tells_the_outcome(values: pd.Series, died: Mapping[int, bool]) -> bool:
    """As a second outcome would, though it is on only one row of each stay."""
    outcomes = pd.Series(died, dtype=bool)
    deaths, survivors = int(outcomes.sum()), int((~outcomes).sum())
    if not deaths or not survivors:
        return False
    ranks = values.reindex(outcomes.index).rank(na_option="top")
    lead = abs((ranks[outcomes].mean() - (deaths + 1) / 2) / survivors - 0.5)
    error = np.sqrt((len(outcomes) + 1) / (12 * deaths * survivors))
    return bool(lead >= max(_TELLING_AUROC - 0.5, _BEYOND_CHANCE * error))


def _names_a_patient(name: str) -> bool:
    return bool(_PATIENT.fullmatch(" ".join(words_of(name))))


def _refusal(path: Path, layout: Layout, suspects: Mapping[str, pd.Series], columns: Mapping[str, pd.Series]) -> str:
    """Only those of the `suspects` that are `columns` of the file can be its label or its patient."""
    roles = dict.fromkeys(suspects, "ignore")
    distinct = {name: values.nunique() for name, values in suspects.items()}
    if not layout.label:
        outcomes = [name for name in columns if distinct[name] == 2 and _OUTCOME.search(name.lower())]
        roles |= dict.fromkeys(outcomes[:1], "label")
    if not layout.patient:
        roles |= dict.fromkeys(_likely_patients(columns)[:1], "patient")
    listed = (f"  {name}: {distinct[name]:,} distinct in {len(values):,} stays" for name, values in suspects.items())
    return "\n".join(
        [
            f"{path}: these never change within a stay, like an id or an outcome, so each needs a role:",
            *listed,
            "--patient is the patient's id, and keeps their stays in one split. --label is the outcome to predict. "
            "--input gives the model a number that is known at admission, such as age. --ignore leaves one out. "
            "Check these, and add them:",
            "  " + " ".join(f"--{role} {shlex.quote(name)}" for name, role in roles.items()),
        ]
    )


def _likely_patients(suspects: Mapping[str, pd.Series]) -> Sequence[str]:
    """The likeliest first. Of two ids, a patient's has fewer values than an admission's."""
    ids = [
        name
        for name, values in suspects.items()
        if _names_a_patient(name)
        or (values.nunique() > max(2, len(values) / 20) and _ID.fullmatch(" ".join(words_of(name))))
    ]
    return sorted(ids, key=lambda name: (not _names_a_patient(name), suspects[name].nunique()))
