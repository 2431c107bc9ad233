"""The one table reader: Parquet, and delimited text as people and spreadsheets save it."""

import csv
import io
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import RawFile

SEPARATORS = (",", ";", "\t", "|")
HEADER_SEARCH_LINES = 50
MISSING_NUMBERS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None")

_COULD_BE_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def read_table(
    file: RawFile, *, text: Sequence[str] = (), numbers: Sequence[str] = (), optional: Sequence[str] = ()
) -> pd.DataFrame:
    """The named columns, matched whatever their case or order, indexed by their row in the file.

    Text is stripped and is "" where empty; numbers are float64 and NaN where empty. Empty rows are left out.
    """
    required = [name for name in (*text, *numbers) if name not in optional]
    if file.name.endswith(".parquet"):
        table, separator = _read_parquet(file), ","
    else:
        table, separator = _read_delimited(file, required, numbers)

    headings = [_plain(heading) for heading in table.columns]
    _require_columns(file, headings, required)
    columns = {}
    for name in (*text, *numbers):
        if headings.count(_plain(name)) > 1:
            raise InputError(f"{file.path} has more than one column named {name}.")
        if _plain(name) in headings:
            cells = table.iloc[:, headings.index(_plain(name))].rename(name)
            columns[name] = _as_text(cells) if name in text else _as_numbers(cells, file, separator)

    filled = [cells != "" if name in text else ~np.isnan(cells) for name, cells in columns.items()]
    return pd.DataFrame(columns, index=table.index)[np.logical_or.reduce(filled)]


def refuse_cell(
    file: RawFile, cells: pd.Series, wrong: pd.Series | np.ndarray, fault: str, is_id: bool = False
) -> NoReturn:
    """Name the first wrong cell of a column. A patient's id is never quoted, since messages reach logs."""
    first = cells[wrong].head(1)
    shown = "this cell" if is_id else repr(str(first.item())[:40])
    if first.isna().item() or first.item() == "":
        shown = "an empty cell"
    raise InputError(f"{file.path}, row {first.index[0]}, column {cells.name}: {shown} {fault}.")


def _plain(heading: object) -> str:
    return "_".join(str(heading).casefold().split())


def _require_columns(file: RawFile, headings: Sequence[str], required: Sequence[str]) -> None:
    if missing := [name for name in required if _plain(name) not in headings]:
        raise InputError(f"{file.path} has no column named {', '.join(missing)}.")


def _read_parquet(file: RawFile) -> pd.DataFrame:
    try:
        table = pd.read_parquet(io.BytesIO(file.content))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{file.path} is damaged or is not a Parquet file ({error}).") from None
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(table.index + 1)


def _read_delimited(file: RawFile, required: Sequence[str], numbers: Sequence[str]) -> tuple[pd.DataFrame, str]:
    try:
        stream = io.StringIO(file.content.decode("utf-8-sig"), newline=None)
        header_row, separator, headings = _find_header(stream, required)
        _require_columns(file, headings, required)
        numeric = {_plain(name) for name in numbers}
        with warnings.catch_warnings():
            # pandas only warns when it cuts cells off rows that are longer than the header.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            stream.seek(0)
            table = pd.read_csv(
                stream,
                sep=separator,
                skiprows=header_row,
                names=range(len(headings)),
                index_col=False,
                dtype={place: object for place, name in enumerate(headings) if name not in numeric},
                keep_default_na=False,
                na_values={place: MISSING_NUMBERS for place, name in enumerate(headings) if name in numeric},
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except UnicodeDecodeError:
        raise InputError(f"{file.path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (csv.Error, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(f"{file.path} has rows that do not fit its header: {str(error).strip()}") from None
    return table.set_axis(headings, axis=1).set_axis(table.index + header_row + 1), separator


def _find_header(stream: io.StringIO, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The row number, separator and headings of the line that names the most required columns."""
    wanted = {_plain(name) for name in required}
    best: tuple[int, str, list[str]] = (0, SEPARATORS[0], [])
    for row, line in enumerate(islice(stream, HEADER_SEARCH_LINES), start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            headings = [_plain(cell) for cell in cells]
            if wanted <= set(headings):
                return row, separator, headings
            if len(wanted & set(headings)) > len(wanted & set(best[2])):
                best = row, separator, headings
    return best


def _as_text(cells: pd.Series) -> np.ndarray:
    return np.array([str(cell).strip() for cell in cells.to_numpy(object, na_value="")], dtype=object)


def _as_numbers(cells: pd.Series, file: RawFile, separator: str) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)

    written = pd.Series(_as_text(cells), index=cells.index, name=cells.name, dtype=object)
    has_comma = written.str.contains(",", regex=False)
    if has_comma.any():
        # Semicolons mark a locale with decimal commas. Elsewhere a cell such as 1,25 has to prove it.
        proven = separator == ";" or not written[has_comma].str.fullmatch(_COULD_BE_THOUSANDS).all()
        if not proven or written.str.contains(".", regex=False).any():
            refuse_cell(file, written, has_comma, "is ambiguous. Use one decimal mark and no thousands separator")

    present = ~written.isin(MISSING_NUMBERS)
    values = pd.to_numeric(written.where(present).str.replace(",", ".", regex=False), errors="coerce")
    if (wrong := present & values.isna()).any():
        refuse_cell(file, written, wrong, "is not a number")
    return values.to_numpy(np.float64)
