"""A column's cells as text, and the message that names a wrong one."""

import unicodedata
from typing import NoReturn

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import AnyFile

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", ".")  # in any letter case
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type digits and letters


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
    if not text.str.isascii().all():
        text = text.str.translate(_FULL_WIDTH)
    return text[~text.str.lower().isin(MISSING)]


def distinct_cells(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Each written text once, indexed by its first row, and each cell's place among them, or -1 if it is empty."""
    codes, _ = pd.factorize(cells)
    is_first = (codes >= 0) & (np.diff(np.maximum.accumulate(codes), prepend=-1) > 0)
    text = written_cells(firsts := cells[is_first])
    return text, np.append(text.index.get_indexer(firsts.index), -1)[codes]


def spread(values: pd.Series | np.ndarray, places: np.ndarray) -> np.ndarray:
    """From a number for each of `distinct_cells`, one for each cell. NaN where it is empty."""
    return np.append(np.asarray(values, float), np.nan)[places]
