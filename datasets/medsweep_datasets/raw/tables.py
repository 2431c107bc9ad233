"""The one table reader: Parquet, and delimited text as people and spreadsheets save it."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow.parquet

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import MISSING, NumberReader, as_text, plain
from medsweep_datasets.raw.files import DAMAGE, AnyFile, cause_of

SEPARATORS = (",", ";", "\t", "|")
HEADER_SEARCH_LINES = 50
CELLS_AT_ONCE = 2_000_000

_LONGEST_HEADER = 2**17
_NUMBER_OR_DATE = r"[\W\d]*\d[\W\d]*"


def read_table(
    file: AnyFile,
    *,
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    as_is: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> pd.DataFrame:
    """The named columns, matched whatever their case or order, indexed by their row in the file.

    Text is stripped and is "" where empty; numbers are float64 and NaN where empty. Empty rows are left out.
    """
    names = (*text, *numbers, *as_is)
    table = Table(file, [name for name in names if name not in optional])
    parts = []
    for cells in table.parts([name for name in names if name in table], numbers):
        columns: dict[str, np.ndarray | pd.Series] = {name: as_text(cells[name]) for name in cells if name in text}
        filled = [column != "" for column in columns.values()]
        values = table.numbers({name: cells[name] for name in cells if name in numbers})
        filled += [~np.isnan(column) for column in values.values()]
        untouched = {name: cells[name] for name in cells if name in as_is}
        filled += [column.notna().to_numpy() for column in untouched.values()]
        index = next(iter(cells.values())).index
        parts.append(pd.DataFrame({**columns, **values, **untouched}, index)[np.logical_or.reduce(filled)])
    return pd.concat(parts) if parts[1:] else parts[0]


def columns_among(file: AnyFile, names: Sequence[str]) -> set[str]:
    """Those that the file has. Only its header is read."""
    headings = {plain(heading) for heading in _find_header(file, names)[2]}
    return {name for name in names if plain(name) in headings}


class Table:
    """A file whose header has been found, to be read in parts."""

    def __init__(self, file: AnyFile, required: Sequence[str]) -> None:
        self.file = file
        self._header_row, self._separator, self.headings = _find_header(file, required)
        self._plain_headings = [plain(heading) for heading in self.headings]
        if missing := [name for name in required if name not in self]:
            # A line that names no column may be a patient's row.
            has_numbers = any(re.fullmatch(_NUMBER_OR_DATE, heading) for heading in self.headings)
            is_header = not self._header_row or (len(missing) < len(required) and not has_numbers)
            found = f" Its columns are {', '.join(self.headings)[:300]}." * (is_header and any(self.headings))
            raise InputError(f"{file.path} has no column named {', '.join(missing)[:300]}.{found}")
        self.numbers = NumberReader(file, usual_mark="," if self._separator == ";" else ".")

    def __contains__(self, name: str) -> bool:
        return plain(name) in self._plain_headings

    def parts(self, names: Sequence[str], numeric: Collection[str] = ()) -> Iterator[dict[str, pd.Series]]:
        """One or more runs of rows of the named columns, as the file has them, and indexed by their row in it."""
        for name in names:
            if self._plain_headings.count(plain(name)) > 1:
                raise InputError(f"{self.file.path} has more than one column named {name}.")
        places = {name: self._plain_headings.index(plain(name)) for name in names}
        with _naming_faults(self.file):
            yield from self._delimited(places, numeric) if self._header_row else self._parquet(places)

    def _parquet(self, places: dict[str, int]) -> Iterator[dict[str, pd.Series]]:
        headings, row = {name: self.headings[place] for name, place in places.items()}, 0
        with self.file.open() as stream:
            parquet = pyarrow.parquet.ParquetFile(stream)
            counted = _counted_columns(parquet)
            stored = [heading for heading in headings.values() if heading not in counted]
            batches = parquet.iter_batches(max(1, CELLS_AT_ONCE // len(places)), columns=stored)
            for batch in batches if parquet.metadata.num_rows else [parquet.read(stored)]:
                part = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
                part = part.assign(**{name: ids[row : row + len(batch)] for name, ids in counted.items()})
                part.index = pd.RangeIndex(row + 1, (row := row + len(batch)) + 1)
                yield {name: part[heading].rename(name) for name, heading in headings.items()}

    def _delimited(self, places: dict[str, int], numeric: Collection[str]) -> Iterator[dict[str, pd.Series]]:
        # Only between commas is a point surely a decimal point, which pandas may then read itself.
        parsed = {place for name, place in places.items() if name in numeric and self._separator == ","}
        spare = len(self.headings)
        with self.file.open() as stream:
            reader = pd.read_csv(
                io.TextIOWrapper(stream, "utf-8-sig"),
                sep=self._separator,
                skiprows=self._header_row,
                names=range(spare + 1),
                index_col=False,
                dtype={place: object for place in range(spare + 1) if place not in parsed},
                keep_default_na=False,
                na_values={place: MISSING if place in parsed else [""] for place in range(spare + 1)},
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(1, CELLS_AT_ONCE // spare),
            )
            while True:
                with warnings.catch_warnings():
                    # pandas only warns when it cuts cells off rows that are longer than the header.
                    warnings.simplefilter("error", pd.errors.ParserWarning)
                    if (part := next(reader, None)) is None:
                        return
                part.index += self._header_row + 1
                if len(too_long := part.index[as_text(part[spare]) != ""]):
                    raise InputError(
                        f"{self.file.path}, row {too_long[0]}: it has more cells than the header. "
                        f"A cell that contains {self._separator!r} must be in quotes."
                    )
                yield {name: part[place].rename(name) for name, place in places.items()}


def _find_header(file: AnyFile, names: Sequence[str]) -> tuple[int, str, list[str]]:
    """The row number, separator and headings of the line that has the most of these names. Parquet's row is 0."""
    wanted, most = {plain(name) for name in names}, 0
    best: tuple[int, str, list[str]] = (1, SEPARATORS[0], [])
    with _naming_faults(file), file.open() as stream:
        if file.name.endswith((".parquet", ".pq")):
            parquet = pyarrow.parquet.ParquetFile(stream)
            return 0, "", [*parquet.schema_arrow.names, *_counted_columns(parquet)]
        lines = io.TextIOWrapper(stream, "utf-8-sig")
        for row in range(1, HEADER_SEARCH_LINES + 1):
            line = lines.readline(_LONGEST_HEADER)
            for separator in SEPARATORS:
                headings = [
                    cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                ]
                if (found := len(wanted.intersection(map(plain, headings)))) > most:
                    best, most = (row, separator, headings), found
                if most == len(wanted):
                    return best
    return best


def _counted_columns(parquet: pyarrow.parquet.ParquetFile) -> dict[str, range]:
    """pandas stores an index such as 1, 2, 3 as a range and not as a column."""
    indices = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = (index for index in indices if isinstance(index, dict) and index["name"])
    return {index["name"]: range(index["start"], index["stop"], index["step"]) for index in ranges}


@contextmanager
def _naming_faults(file: AnyFile) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{file.path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (csv.Error, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(f"{file.path} has rows that do not fit its header: {str(error).strip()}") from None
    except (pyarrow.ArrowException, OSError, *DAMAGE) as error:
        raise InputError(f"{file.path} is damaged or cannot be read ({cause_of(error)}).") from None
