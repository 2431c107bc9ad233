"""A table's stays, with the label and the patient of each."""

import re
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.source import Outcomes
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import MISSING, as_text, refuse_cell, written_cells
from medsweep_datasets.raw.files import AnyFile

MAX_STAYS = 2_000_000

_LABELS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "dead", "died", "deceased", "expired"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "alive", "survived"), False),
}
_ZERO_DECIMALS = r"^(\d+)[.,]0+$"  # as a column of whole numbers gets once one cell is empty


class Roster:
    def __init__(self, file: AnyFile, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self._numbers: dict[str, int] = {}
        self._spellings: dict[str, dict[str, str]] = {}
        self.died: dict[int, bool] = {}  # by the stay's number
        self._patients: dict[int, str] = {}

    @property
    def ids(self) -> list[str]:
        """By number, which is their order in the file."""
        return list(self._numbers)

    @property
    def outcomes(self) -> Outcomes:
        ids, layout = self.ids, self._layout
        if layout.label and not self.died:
            raise InputError(f"{self._file.path}: column {layout.label} is empty. Leave out --label.")
        if layout.label and len(set(self.died.values())) < 2:
            raise InputError(
                f"{self._file.path}: column {layout.label} gives all stays one outcome. Leave out --label."
            )
        if layout.patient and (unknown := len(ids) - len(self._patients)):
            raise InputError(f"{self._file.path}: column {layout.patient} is empty in all rows of {unknown:,} stays.")
        patients = {ids[stay]: patient for stay, patient in self._patients.items()}
        return Outcomes({ids[stay]: died for stay, died in self.died.items()}, patients=patients)

    def add(self, cells: dict[str, pd.Series]) -> np.ndarray:
        """The number of each row's stay, or -1."""
        layout = self._layout
        codes, distinct = pd.factorize(self._read_ids(cells[layout.stay]))
        numbers = [self._numbers.setdefault(stay, len(self._numbers)) if stay else -1 for stay in distinct]
        if len(self._numbers) > MAX_STAYS:
            raise InputError(f"{self._file.path} has over {MAX_STAYS:,} stays, which is the limit. Check --stay.")
        stays = pd.Series(np.array(numbers, np.int32)[codes], cells[layout.stay].index)
        if layout.label:
            self._record(self.died, stays, self._read_labels(cells[layout.label]))
        if layout.patient:
            patients = pd.Series(self._read_ids(cells[layout.patient]), stays.index, object, layout.patient)
            self._record(self._patients, stays, patients[patients != ""])
        return stays.to_numpy()

    def _read_ids(self, cells: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(as_text(cells))
        ids, spellings = [], self._spellings.setdefault(str(cells.name), {})
        for code, written in enumerate(distinct):
            ids.append(id := "" if written in MISSING else re.sub(_ZERO_DECIMALS, r"\1", written))
            if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", id):
                fault = "is an id that was rounded to a form such as 1.2E+11. Export the column as text"
                refuse_cell(self._file, cells, codes == code, fault, is_id=True)
            if spellings.setdefault(id.casefold(), id) != id:
                fault = "differs from an earlier id only in letter case. Write one id in one way"
                refuse_cell(self._file, cells, codes == code, fault, is_id=True)
        return np.array(ids, object)[codes]

    def _read_labels(self, cells: pd.Series) -> pd.Series:
        written = written_cells(cells)
        words = written.str.lower().str.replace(_ZERO_DECIMALS, r"\1", regex=True)
        if (wrong := ~words.isin(_LABELS)).any():
            refuse_cell(self._file, written, wrong, "is not 1 or 0, true or false, yes or no, dead or alive, or empty")
        return words.isin([word for word, died in _LABELS.items() if died])

    def _record(self, known: dict[int, Any], stays: pd.Series, facts: pd.Series) -> None:
        pairs = pd.DataFrame({"stay": stays[facts.index], "fact": facts}).query("stay >= 0").drop_duplicates()
        for row, stay, fact in pairs.itertuples():
            if known.setdefault(stay, fact) != fact:
                fault = "differs from an earlier row of the same stay, and a stay can have only one"
                refuse_cell(self._file, facts, facts.index == row, fault, is_id=True)
