"""The rows of delimited text and of a workbook's sheet, as lists of text. A row's number is a spreadsheet's."""

import csv
import io
import re
import sys
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import DAMAGE, AnyFile, cause_of

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

LONGEST_LINE = 2**20
MAX_WORKBOOK_BYTES = 2**30
MAX_WORKBOOK_TEXT_BYTES = 2**26  # its distinct texts, which are all held in memory

Rows = Generator[list[str], None, None]

_ENCODINGS = "Name its encoding, such as --encoding cp1252 for Windows or --encoding utf-16 for Excel's Unicode text"


def is_workbook(file: AnyFile) -> bool:
    return file.name.endswith((".xlsx", ".xlsm"))


def rows_of(file: AnyFile, separator: str) -> Rows:
    return _sheet_rows(file) if is_workbook(file) else _text_rows(file, separator)


def sheets_of(file: AnyFile) -> list[str]:
    with naming_faults(file), _workbook(file) as book:
        return [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _text_rows(file: AnyFile, separator: str) -> Rows:
    with file.open() as stream:
        text = io.TextIOWrapper(stream, file.encoding, newline="")
        reader, number, line = csv.reader(_lines(file, text), delimiter=separator, skipinitialspace=True), 0, 0
        try:
            for number, row in enumerate(reader, 1):
                if reader.line_num - line > 1:
                    _refuse_swallowed_rows(file, number, row, separator)
                line = reader.line_num
                yield row
        except csv.Error:
            raise QuoteError(
                f"{file.path}, row {number + 1}: a cell has over {csv.field_size_limit():,} characters, which is the "
                "limit. Check that its quote is closed."
            ) from None


class QuoteError(InputError):
    """A fault that another separator may not have."""


def _lines(file: AnyFile, text: io.TextIOWrapper) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE), ""), 1):
        if "\0" in line:
            advice = f"{_ENCODINGS}." if number == 1 else "The file is damaged."
            raise InputError(
                f"{file.path}, line {number}: it has NUL bytes, so it is not {file.encoding} text. {advice}"
            )
        if len(line) == LONGEST_LINE:
            raise InputError(
                f"{file.path}, line {number}: it has over {LONGEST_LINE:,} characters, which is the limit."
            )
        yield line.removeprefix("\ufeff") if number == 1 else line


def _refuse_swallowed_rows(file: AnyFile, number: int, row: list[str], separator: str) -> None:
    """A quoted cell may have line breaks. But after a stray quote, it holds the rows up to the next one."""
    for cell in row:
        *_, later = re.split(r"[\r\n]", cell, maxsplit=1)
        lines = later.splitlines() if later != cell else []
        # Prose has a space after its commas.
        is_row = (len(re.findall(rf"{re.escape(separator)}(?! \D)", line)) >= max(2, len(row) - 1) for line in lines)
        if any(is_row):
            raise QuoteError(
                f'{file.path}, row {number}: a quote (") opens a cell that takes in the following rows. '
                "Close the quote, or remove it."
            )


def _sheet_rows(file: AnyFile) -> Rows:
    with _workbook(file) as book:
        sheet = book[file.sheet] if file.sheet else book.worksheets[0]
        sheet.reset_dimensions()  # which some programs state wrongly
        for row in sheet.iter_rows(values_only=True):
            yield ["" if cell is None else str(cell) for cell in row]


@contextmanager
def _workbook(file: AnyFile) -> Iterator[Any]:
    import openpyxl

    with file.open() as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it lacks
        sizes = {entry.filename: entry.file_size for entry in zipfile.ZipFile(stream).infolist()}
        if sum(sizes.values()) > MAX_WORKBOOK_BYTES or sizes.get("xl/sharedStrings.xml", 0) > MAX_WORKBOOK_TEXT_BYTES:
            raise InputError(
                f"{file.path} unpacks to over 1 GiB, or 64 MiB of text, which is the limit. Save it as CSV."
            )
        if "[Content_Types].xml" not in sizes:
            raise zipfile.BadZipFile
        yield openpyxl.load_workbook(stream, read_only=True, data_only=True)


@contextmanager
def naming_faults(file: AnyFile) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{file.path} is not {file.encoding.upper()} text. {_ENCODINGS}.") from None
    except (pyarrow.ArrowException, OSError, ParseError, ZstdError, *DAMAGE) as error:
        raise InputError(f"{file.path} is damaged or cannot be read ({cause_of(error)}).") from None
