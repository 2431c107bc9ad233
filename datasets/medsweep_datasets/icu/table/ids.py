"""Numbers for the ids of stays or of patients, and values that a stay has one of."""

from bisect import bisect_right
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import distinct_cells, refuse_cell, refuse_row
from medsweep_datasets.raw.files import AnyFile

MAX_IDS = 2_000_000

_THOUSANDS = "[,. '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_EXPONENT = r"\d(?:[.,](\d+))?[eE]\+(\d+)"
_ROUND_IN_R = r"\d(\.\d\d?)?e\+(0\d|1[0-4])"  # which writes 700000 as 7e+05, and rounds nothing
_ZERO_DECIMALS = r"^(-?\d+)[.,]0+$"  # as a column of whole numbers gets once one cell is empty


def grown(array: np.ndarray, length: int, fill: Any) -> np.ndarray:
    """At least that long, and with room to spare."""
    if length <= len(array):
        return array
    return np.concatenate([array, np.full(max(length - len(array), len(array)), fill, array.dtype)])


def _written_out(file: AnyFile, text: pd.Series) -> pd.Series:
    parts = text.str.extract(_EXPONENT).fillna("")
    has_every_digit = parts[0].str.len() >= parts[1].astype(float)
    if (wrong := ~(has_every_digit | text.str.fullmatch(_ROUND_IN_R))).any():
        fault = "is an id that was rounded to a form such as 1.2E+11. Export the column as text"
        refuse_cell(file, text, wrong, fault, is_id=True)
    return text.map(lambda number: f"{Decimal(number.replace(',', '.')).normalize():f}")


class Ids:
    """Numbers ids as they appear, in any file. Two spellings that may be one id are refused."""

    def __init__(self, role: str) -> None:
        self._role = role
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}  # by what is left of an id without its letter case and leading zeros
        self._rows = np.zeros(0, np.int64)  # where each first appears
        self._files: list[tuple[int, str]] = []  # the first new number of each part, and its file

    def __len__(self) -> int:
        return len(self.names)

    def add(self, file: AnyFile, cells: pd.Series) -> np.ndarray:
        """The number of each cell's id, or -1 if it is empty."""
        text, places = distinct_cells(cells)
        if text.str.fullmatch(rf"\d{{1,3}}({_THOUSANDS}\d{{3}})*").all():  # as a spreadsheet formats numbers
            text = text.str.replace(_THOUSANDS, "", regex=True)
        text = text.str.replace(_ZERO_DECIMALS, r"\1", regex=True)
        if (has_exponent := text.str.fullmatch(_EXPONENT)).any():
            text = text.mask(has_exponent, _written_out(file, text[has_exponent]))
        keys = text.str.lower().str.replace(r"^0+(\d+)$", r"\1", regex=True)
        self._files.append((len(self), file.path))
        self._rows, numbers = grown(self._rows, len(self) + len(text), 0), []
        for row, name, key in zip(text.index.tolist(), text.tolist(), keys.tolist(), strict=True):
            numbers.append(number := self._numbers.setdefault(key, len(self.names)))
            if number == len(self.names):
                self.names.append(name)
                self._rows[number] = row
            elif self.names[number] != name:
                how = "letter case" if self.names[number].lower() == name.lower() else "leading zeros"
                fault = f"this id differs from that of {self._place(number)} only in {how}. Write one id in one way"
                refuse_row(file, row, cells.name, fault)
        if len(self) > MAX_IDS:
            raise InputError(f"{file.path} has over {MAX_IDS:,} {self._role}s, the limit. Check --{self._role}.")
        return np.array([*numbers, -1], np.int32)[places]

    def _place(self, number: int) -> str:
        _, path = self._files[bisect_right(self._files, number, key=lambda part: part[0]) - 1]
        return f"{path}, row {self._rows[number]},"


def require_stays(file: AnyFile, cells: pd.Series, stays: np.ndarray, is_needed: np.ndarray) -> None:
    """`stays` are the numbers of these cells' ids."""
    if (wrong := is_needed & (stays < 0)).any():
        refuse_cell(file, cells, wrong, "cannot name a stay", is_id=True)


class PerStay:
    """A value that is the same on all of a stay's rows, such as its patient or its age."""

    def __init__(self, advice: str = "") -> None:
        self._values, self._advice = np.zeros(0, object), advice

    def add(self, file: AnyFile, stays: np.ndarray, values: pd.Series) -> None:
        """`values` are indexed by their row, and are NaN or None where there is none."""
        pairs = pd.DataFrame({"stay": stays, "value": values}).dropna().drop_duplicates()
        pairs = pairs[pairs["stay"] >= 0]
        stays, found = pairs["stay"].to_numpy(), pairs["value"].to_numpy(object)
        self._values = grown(self._values, stays.max(initial=-1) + 1, None)
        is_new = pd.isna(self._values[stays]) & ~pairs["stay"].duplicated().to_numpy()
        self._values[stays[is_new]] = found[is_new]
        if (wrong := self._values[stays] != found).any():
            fault = (
                f"this cell differs from an earlier row of the same stay, and a stay can have only one{self._advice}"
            )
            refuse_row(file, pairs.index[wrong][0], values.name, fault)

    def by_stay(self, dtype: type | None = None) -> pd.Series:
        """By the number of each stay that has one."""
        known = {stay: value for stay, value in enumerate(self._values.tolist()) if value is not None}
        return pd.Series(known, dtype=dtype)

    def numbers(self, stays: np.ndarray) -> np.ndarray:
        """NaN for a stay that has none."""
        self._values = grown(self._values, stays.max(initial=0) + 1, None)
        return np.where(stays < 0, np.nan, self._values[stays].astype(float))
