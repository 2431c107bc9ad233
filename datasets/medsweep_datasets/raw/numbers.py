"""Numbers as any country writes them. 1,234 and 1.234 have two readings, so other cells must show the decimal mark."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from medsweep_datasets.raw.cells import distinct_cells, refuse_cell, spread
from medsweep_datasets.raw.files import AnyFile

DecimalMark = Literal["point", "comma"]
Rewrite = Callable[[pd.Series], pd.Series]  # of a column's distinct texts, before they are read

_SIGN_OF = {"point": ".", "comma": ","}
_OTHER = {".": ",", ",": "."}
_TWO_READINGS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_SPACED = rf"[+-]?\d{{1,3}}([{_SPACES}]\d{{3}})+([.,]\d+)?"
# For each decimal mark, the numbers that have it, unless they have two readings, and those that group by the other.
_WITH = {mark: rf"[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?" for mark in _OTHER}
_GROUPED = {
    mark: rf"[+-]?\d{{1,3}}(([{other}]\d{{3}})+[{mark}]\d+|([{other}]\d{{3}}){{2,}})" for mark, other in _OTHER.items()
}
_FEWEST_GROUPED = 3  # among decimals, fewer may be slips of the mark
_ADVICE = {
    r"\d+ ?/ ?\d+$": "Give each of its two numbers a variable of its own",
    r"[+-]?[\d.,]+\s*[^\d\s.,:/-]": "Remove the unit from the cell",
}


class NumberReader:
    """Reads one file's numbers, in float64 and with NaN where a cell is empty.

    `usual_mark` goes with its separator, and serves where no cell shows one. `decimal` is the user's word for it.
    """

    def __init__(self, file: AnyFile, usual_mark: str | None, decimal: DecimalMark | None = None) -> None:
        self._file, self._usual_mark, self._given = file, usual_mark, decimal and _SIGN_OF[decimal]
        self._mark_of: dict[str, str] = {}  # that each column has shown
        self._relied_on: set[str] = set()  # to read cells of columns that had shown none

    def __call__(
        self, columns: Mapping[str, pd.Series], rewrite: Rewrite | None = None, allow_text: bool = False
    ) -> dict[str, np.ndarray]:
        """With `allow_text`, a cell that is no number is NaN too."""
        found, left = {}, {}
        for name, cells in columns.items():
            if (plain := self._plain(cells)) is not None:
                found[name] = plain
            else:
                text, places = distinct_cells(cells)
                left[name] = self._note_marks(rewrite(text) if rewrite else text), places
        found |= {name: spread(self._parse(text, allow_text), places) for name, (text, places) in left.items()}
        return {name: found[name] for name in columns}

    def _plain(self, cells: pd.Series) -> np.ndarray | None:
        """The quick way, for a column whose every cell has one reading."""
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(float, na_value=np.nan)
        if not isinstance(cells.dtype, pd.StringDtype) or self._given == "," or "," in self._marks | self._relied_on:
            return None
        try:
            values = (text := pyarrow.array(cells)).cast("float64").to_numpy(zero_copy_only=False)
        except pyarrow.ArrowInvalid:
            return None
        if str(cells.name) not in self._mark_of and len(pointed := text.filter(compute.match_substring(text, "."))):
            if compute.all(compute.match_substring_regex(pointed, f"^{_TWO_READINGS}$")).as_py():
                return None
            self._mark_of[str(cells.name)] = "."
        return values

    @property
    def _marks(self) -> set[str]:
        return set(self._mark_of.values())

    def _note_marks(self, text: pd.Series) -> pd.Series:
        text = text.str.replace("\N{MINUS SIGN}", "-")
        clear = text[~text.str.fullmatch(_TWO_READINGS)]
        if (spaced := clear.str.fullmatch(_SPACED)).any():
            clear = clear.mask(spaced, clear.str.replace(f"[{_SPACES}]", "", regex=True))
        showing = {mark: clear.str.fullmatch(f"{_WITH[mark]}|{_GROUPED[mark]}") for mark in _OTHER}
        for mark in sorted(showing, key=lambda mark: -showing[mark].sum()):
            if showing[mark].any():
                own = self._mark_of.setdefault(str(text.name), self._given or mark)
                if own != mark or self._relied_on - {mark}:
                    fault = "has another decimal mark than " + ("--decimal gives" if self._given else "the other rows")
                    refuse_cell(self._file, clear, showing[mark], f"{fault}. Use one mark, and name it with --decimal")
        return text

    def _parse(self, text: pd.Series, allow_text: bool) -> np.ndarray:
        is_unclear = text.str.fullmatch(_TWO_READINGS)
        mark = self._mark_for(text, text[is_unclear]) if is_unclear.any() else self._mark_of.get(str(text.name), ".")
        is_grouped = is_unclear | text.str.fullmatch(f"{_GROUPED[mark]}|{_SPACED}")
        digits = text.mask(is_grouped, text.str.replace(f"[{_SPACES}{_OTHER[mark]}]", "", regex=True))
        digits = digits.str.lower().replace({"true": "1", "false": "0"}).str.replace(",", ".")
        is_number = digits.str.fullmatch(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)")
        if not (allow_text or is_number.all()):
            first = text[~is_number].head(1)
            advice = [advice for pattern, advice in _ADVICE.items() if first.str.match(pattern).item()]
            refuse_cell(self._file, text, ~is_number, ". ".join(["is not a number", *advice[:1]]))
        return digits.where(is_number).astype(float).to_numpy()

    def _mark_for(self, text: pd.Series, unclear: pd.Series) -> str:
        """The decimal mark by which to read a column's cells that have two readings."""
        if self._given:
            return self._given
        own, signs = self._mark_of.get(str(text.name)), unclear.str[-4]
        shown = {own} if own else self._marks
        # With no other sign, 1.200 beside 950 may well be a whole number, unless commas separate the cells.
        has_whole = self._usual_mark is None and text.str.fullmatch(r"[+-]?\d+").any()
        mark = min(shown, default=self._usual_mark or ".")
        may_group = bool(shown) and len(self._marks) == 1 and not text.str.match(r"[+-]?\d{4}").any()
        may_group &= not own or (signs != mark).sum() >= _FEWEST_GROUPED
        if (wrong := (len(shown) > 1 or (has_whole and not shown)) | ((signs != mark) & (not may_group))).any():
            refuse_cell(self._file, unclear, wrong, "is ambiguous. Give --decimal point or --decimal comma")
        if not own or (signs != mark).any():
            self._relied_on.add(mark)
        return mark
