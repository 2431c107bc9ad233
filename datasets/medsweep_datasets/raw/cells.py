"""A column's cells as text or as numbers, and the message that names a wrong one."""

import re
import unicodedata
from collections import defaultdict
from typing import NoReturn

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import AnyFile

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N", "-", ".")

_TWO_READINGS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_THOUSANDS_MARKS = {
    ",": r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})",
    ".": r"[+-]?\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,})",
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}": r"[+-]?\d{1,3}([^\d.,]\d{3})+([.,]\d+)?",
}


def plain(name: object) -> str:
    """Names that differ only in letter case or spacing are one name."""
    return "_".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def words_of(name: str) -> list[str]:
    """The words and numbers of a heading such as patientID or first_48h, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def refuse_row(file: AnyFile, row: object, column: object, fault: str) -> NoReturn:
    raise InputError(f"{file.path}, row {row}, column {column}: {fault}.")


def refuse_cell(
    file: AnyFile, cells: pd.Series, wrong: pd.Series | np.ndarray, fault: str, is_id: bool = False
) -> NoReturn:
    """Name the first wrong cell of a column. Messages reach logs, so they show its shape and never its value.

    With `is_id`, the fault lies in what the cell names and not in its form, so the shape is left out too.
    """
    first = cells[wrong].head(1)
    shown = "this cell" if is_id else f"a cell like {_shape(str(first.item()))!r}"
    if first.isna().item() or first.item() == "":
        shown = "an empty cell"
    refuse_row(file, first.index[0], cells.name, f"{shown} {fault}")


def _shape(text: str) -> str:
    """# for each digit, and A or a for each letter: Bed-12 becomes Aaa-##."""
    return "".join(
        "#" if sign.isnumeric() else "A" if sign.isupper() else "a" if unicodedata.category(sign)[0] in "LM" else sign
        for sign in text[:40]
    )


def as_text(cells: pd.Series) -> np.ndarray:
    """Stripped, and "" where empty."""
    codes, distinct = pd.factorize(cells.to_numpy() if cells.dtype == object else cells)
    return np.array([*(str(cell).strip() for cell in distinct.tolist()), ""], object)[codes]


def written_cells(cells: pd.Series) -> pd.Series:
    """The stripped text of those that are not empty."""
    text = cells.dropna().astype(str).str.strip()
    return text[~text.isin(MISSING)]


class NumberReader:
    """Reads one file's numbers. 1,234 and 1.234 have two readings, so other cells must show the decimal mark."""

    def __init__(self, file: AnyFile, usual_mark: str) -> None:
        self._file, self._usual_mark = file, usual_mark
        self._marks_shown: dict[str, set[str]] = defaultdict(set)

    def __call__(self, columns: dict[str, pd.Series]) -> dict[str, np.ndarray]:
        """float64, and NaN where empty."""
        written = {name: self._note_marks(cells) for name, cells in columns.items() if cells.dtype.kind not in "biuf"}
        return {
            name: (self._parse(cells, written[name]) if name in written else cells).to_numpy(float, na_value=np.nan)
            for name, cells in columns.items()
        }

    def _note_marks(self, cells: pd.Series) -> pd.Series:
        text = written_cells(cells).str.replace("\N{MINUS SIGN}", "-")
        for marks, pattern in _THOUSANDS_MARKS.items():
            if (grouped := text.str.fullmatch(pattern)).any():
                text = text.mask(grouped, text.str.replace(f"[{marks}]", "", regex=True))
        clear = text[~text.str.fullmatch(_TWO_READINGS)]
        showing = {mark: clear.str.fullmatch(rf"[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?") for mark in ",."}
        shown = self._marks_shown[str(cells.name)]
        for mark in sorted(showing, key=lambda mark: -showing[mark].sum()):
            if showing[mark].any():
                if shown - {mark}:
                    refuse_cell(self._file, clear, showing[mark], "has another decimal mark than the other rows")
                shown.add(mark)
        return text

    def _parse(self, cells: pd.Series, text: pd.Series) -> pd.Series:
        shown = self._marks_shown[str(cells.name)] or set().union(*self._marks_shown.values()) or {self._usual_mark}
        unclear = text[text.str.fullmatch(_TWO_READINGS)]
        if (wrong := ~unclear.str[-4].isin(shown) | (len(shown) > 1)).any():
            refuse_cell(self._file, unclear, wrong, "is ambiguous. Use one decimal mark and no thousands separator")
        values = pd.to_numeric(
            text.str.lower().replace({"true": "1", "false": "0"}).str.replace(",", "."), errors="coerce"
        )
        if (wrong := values.isna()).any():
            has_unit = text[wrong].head(1).str.match(r"[+-]?[\d.,]+\s*[^\d\s.,:/-]").item()
            refuse_cell(self._file, text, wrong, "is not a number" + ". Remove the unit from the cell" * has_unit)
        return values.reindex(cells.index)
