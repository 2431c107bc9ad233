"""Cells of measurements as hospitals write them: numbers, limits such as <0.5, words, and stand-ins for nothing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import refuse_cell, written_cells
from medsweep_datasets.raw.tables import Table

YES_OR_NO = {
    **dict.fromkeys(("true", "t", "yes", "y", "positive", "pos"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "negative", "neg"), "0"),
}
MAX_NUMBER = 1e18
NINES = (999, 9_999, 99_999, 999_999)

_WORDS = {word: number for word, number in YES_OR_NO.items() if word not in ("t", "f")} | {"female": "1", "male": "0"}
_LIMIT = "^(<=?|>=?|\N{LESS-THAN OR EQUAL TO}|\N{GREATER-THAN OR EQUAL TO}) ?([+-]?[\\d.,]+)$"
_AND_OVER = r"^(\d\d+)\+$"  # as ages are capped. 2+ is a grade.
_NOTES = {
    "limits": "A value such as <0.5 was read as its limit, in: {}.",
    "words": "Yes, positive and female were read as 1, and no, negative and male as 0, in: {}.",
    "stand-ins": "-999, -9999 and the like were read as empty cells, in: {}.",
}


class ValueReader:
    """`missing` are the user's further ways to write an empty cell. Each reading that it makes is in `notes`."""

    def __init__(self, missing: Sequence[str]) -> None:
        self._texts = [text.strip().lower() for text in missing]
        self._numbers = [float(text) for text in self._texts if re.fullmatch(r"-?\d+(\.\d+)?", text)]
        self._read_in: dict[str, dict[str, None]] = defaultdict(dict)

    @property
    def notes(self) -> Iterator[str]:
        return (_NOTES[reading].format(", ".join(columns)) for reading, columns in self._read_in.items())

    def numbers(
        self,
        table: Table,
        columns: Mapping[str, pd.Series],
        words: Mapping[str, str] = _WORDS,
        allow_text: bool = False,
    ) -> dict[str, np.ndarray]:
        def rewrite(text: pd.Series) -> pd.Series:
            text = text.str.replace(_AND_OVER, r">\1", regex=True)
            lower = text.str.lower()
            is_limit, is_word = text.str.match(_LIMIT), lower.isin(words)
            self._note("limits", str(text.name), is_limit.any())
            self._note("words", str(text.name), is_word.any() and words is _WORDS)
            text = text.str.replace(_LIMIT, r"\2", regex=True).mask(is_word, lower.map(words.get))
            return text.mask(lower.isin(self._texts), "nan")

        found = table.numbers(columns, rewrite, allow_text)
        for name, values in found.items():
            is_stand_in = np.isin(-values, NINES)
            self._note("stand-ins", name, is_stand_in.any())
            found[name] = np.where(is_stand_in | np.isin(values, self._numbers), np.nan, values)
        return found

    def numbers_or_categories(self, table: Table, cells: pd.Series) -> pd.Series:
        """A float, a text in lower case, or NaN."""
        (numbers,) = self.numbers(table, {str(cells.name): cells}, {}, allow_text=True).values()
        if (wrong := np.abs(numbers) > MAX_NUMBER).any():
            refuse_cell(table.file, cells, wrong, f"is over {MAX_NUMBER:g}, which is the limit")
        text = written_cells(cells).str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True)
        is_truth = text.isin(("true", "false"))
        is_text = np.isnan(pd.Series(numbers, cells.index)[text.index]) & ~text.str.fullmatch(r"-?[\d.,]+")
        categories = text[(is_text | is_truth) & ~text.isin(self._texts)].astype(object).reindex(cells.index)
        return categories.where(categories.notna(), numbers).rename(cells.name)

    def _note(self, reading: str, column: str, applies: bool | np.bool_) -> None:
        if applies:
            self._read_in[reading][column] = None


def refuse_a_stand_in(name: str, highest: float, highest_other: float) -> None:
    """999 may be a measurement, but hardly where all others, up to `highest_other`, are under half of it."""
    if highest in NINES and -np.inf < 2 * highest_other < highest:
        raise InputError(
            f"{name} has the value {highest:.0f}, which is far above all its others. If that stands for an unknown "
            f"value, give --missing {highest:.0f}. If a measurement is real, give its range in --concepts."
        )
