"""The one table reader: Parquet, workbooks, and delimited text as people and spreadsheets save it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow.compute
import pyarrow.parquet

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import as_text, written_cells
from medsweep_datasets.raw.files import AnyFile
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.numbers import DecimalMark, NumberReader
from medsweep_datasets.raw.rows import QuoteError, is_workbook, naming_faults, rows_of

SEPARATORS = (",", ";", "\t", "|")
HEADER_SEARCH_ROWS = 50
CELLS_AT_ONCE = 1_000_000
CHARACTERS_AT_ONCE = 2**25
MOST_EMPTY_ROWS = 2**21  # one after another. A whole sheet has half as many.

_USUAL_MARK = {",": ".", ";": ",", "": "."}
_NUMBER_OR_DATE = r"[\W\d]*\d[\W\d]*"
_ROWS_AT_ONCE = 256  # so few that their lists are gone before the garbage collector looks at them
_UNNAMED = re.compile(r"\(column \d+\)|unnamed: \d+|__index_level_\d+__", re.IGNORECASE)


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
    for cells in table.parts([name for name in names if name in table]):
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
    table = Table(file, [], names)
    return {name for name in names if name in table}


def is_unnamed(heading: str) -> bool:
    """Whether it stands for none: ours, or what pandas calls a column of row numbers."""
    return bool(_UNNAMED.fullmatch(heading))


class Table:
    """A file whose header has been found, to be read in parts. That is the row with the most of the given names."""

    def __init__(
        self, file: AnyFile, required: Sequence[str], possible: Sequence[str] = (), decimal: DecimalMark | None = None
    ) -> None:
        self.file = file
        self._header_row, self._separator, self._header = _find_header(file, [*required, *possible])
        self.headings = [" ".join(cell.split()) or f"(column {place})" for place, cell in enumerate(self._header, 1)]
        self._plain_headings = [plain(heading) for heading in self.headings]
        self.numbers = NumberReader(file, _USUAL_MARK.get(self._separator), decimal)
        self.skipped_row = 0  # such as one of units
        self.require(required, has_named=any(name in self for name in [*required, *possible]))

    def __contains__(self, name: object) -> bool:
        return plain(name) in self._plain_headings

    def require(self, names: Sequence[str], has_named: bool = True) -> None:
        if missing := [name for name in names if name not in self]:
            # A line that names no column may be a patient's row.
            has_numbers = any(re.fullmatch(_NUMBER_OR_DATE, heading) for heading in self.headings)
            is_header = not self._header_row or (has_named and not has_numbers)
            found = f" Its columns are {', '.join(self.headings)[:300]}." * (is_header and any(self.headings))
            raise InputError(f"{self.file.path} has no column named {', '.join(missing)[:300]}.{found}")

    def first_cells(self, column: str) -> pd.Series:
        """Some that are not empty."""
        return self.first_cells_of([column])[column]

    def first_cells_of(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        found: dict[str, pd.Series] = {}
        for part in self.parts(columns) if columns else ():
            heads = {name: part[name].dropna().head(1000) for name in columns if name not in found}
            found |= {name: cells for name, cells in heads.items() if len(written_cells(cells))}
            if len(found) == len(part):
                break
        return {name: found[name] if name in found else pd.Series(dtype=str, name=name) for name in columns}

    def refuse_unnamed(self, but: Sequence[str]) -> None:
        """pandas and R number the rows in a column with no heading. Any other such column would be lost."""
        for name in filter(is_unnamed, self.headings):
            if plain(name) in map(plain, but) or name.startswith("__index") or (first := self.first_cells(name)).empty:
                continue
            is_numbering = name == self.headings[0] or not name.startswith("(")
            if not (is_numbering and first.astype(str).str.fullmatch(r"\d+").all()):
                raise InputError(
                    f"{self.file.path}, row {first.index[0]}: {name} has values and no heading. Give it one, or give "
                    f"--ignore '{name}'."
                )

    def skip_units(self, column: str, pattern: str) -> None:
        """Skip the row below the header if none of its cells is a number, and that of `column` matches."""
        if self._header_row:
            with naming_faults(self.file), closing(rows_of(self.file, self._separator)) as rows:
                below = enumerate(islice(rows, self._header_row, 2 * HEADER_SEARCH_ROWS), self._header_row + 1)
                number, row = next(((number, row) for number, row in below if "".join(row).strip()), (0, []))
            own = "".join(row[self._plain_headings.index(plain(column)) :][:1]).strip()
            if re.fullmatch(pattern, own) and not any(re.fullmatch(r"[\s\d.,+-]*\d\s*", cell) for cell in row):
                self.skipped_row = number

    def parts(self, names: Sequence[str]) -> Iterator[dict[str, pd.Series]]:
        """One or more runs of rows of the named columns, as the file has them, and indexed by their row in it."""
        for name in names:
            if self._plain_headings.count(plain(name)) > 1:
                raise InputError(f"{self.file.path} has more than one column named {name}.")
        places = {name: self._plain_headings.index(plain(name)) for name in names}
        with naming_faults(self.file):
            yield from self._of_text(places) if self._header_row else self._of_parquet(places)

    def _of_parquet(self, places: dict[str, int]) -> Iterator[dict[str, pd.Series]]:
        headings, row = {name: self._header[place] for name, place in places.items()}, 0
        with self.file.open() as stream:
            parquet = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            counted = _counted_columns(parquet)
            stored = [heading for heading in dict.fromkeys(headings.values()) if heading not in counted]
            batches = parquet.iter_batches(max(1, CELLS_AT_ONCE // len(places)), columns=stored)
            for batch in batches if parquet.metadata.num_rows else [parquet.read(stored)]:
                part = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
                part = part.assign(**{name: ids[row : row + len(batch)] for name, ids in counted.items()})
                part.index = pd.RangeIndex(row + 1, (row := row + len(batch)) + 1)
                yield {name: part[heading].rename(name) for name, heading in headings.items()}

    def _of_text(self, places: dict[str, int]) -> Iterator[dict[str, pd.Series]]:
        width, row, last_written = len(self._header), self._header_row + 1, self._header_row
        for cells in self._runs_of_cells():
            index = pd.RangeIndex(row, row := row + len(cells) // width)
            cells = pyarrow.compute.utf8_trim_whitespace(cells)
            is_empty = pyarrow.compute.equal(cells, "")
            is_kept = ~is_empty.to_numpy(zero_copy_only=False).reshape(-1, width).all(axis=1)
            if row - (last_written := max(index[is_kept][-1:], default=last_written)) > MOST_EMPTY_ROWS:
                raise InputError(
                    f"{self.file.path}: over {MOST_EMPTY_ROWS:,} empty rows, the limit, follow row {last_written}."
                )
            starts = np.flatnonzero(is_kept & (index != self.skipped_row)) * width
            # Exports that were joined repeat their header.
            is_header = [
                pyarrow.compute.equal(cells.take(starts + p), self._header[p].strip()) for p in places.values()
            ]
            starts = starts[~np.all([same.to_numpy(zero_copy_only=False) for same in is_header], axis=0)]
            cells, index = pyarrow.compute.if_else(is_empty, None, cells), index[starts // width]
            yield {name: pd.Series(cells.take(starts + place), index, "str", name) for name, place in places.items()}

    def _runs_of_cells(self) -> Iterator[pyarrow.Array]:
        """The cells below the header, row after row, with as many in each row as it has."""
        width, number, run, cells, size = len(self._header), self._header_row, list[pyarrow.Array](), 0, 0
        with closing(rows_of(self.file, self._separator)) as every_row:
            below = islice(every_row, self._header_row, None)
            while rows := list(islice(below, _ROWS_AT_ONCE)):
                if set(map(len, rows)) != {width}:
                    rows = [self._fitted(row, own) for own, row in enumerate(rows, number + 1)]
                run.append(pyarrow.array(list(chain.from_iterable(rows)), pyarrow.large_string()))
                number, cells, size = number + len(rows), cells + len(run[-1]), size + run[-1].nbytes
                if cells >= CELLS_AT_ONCE or size >= CHARACTERS_AT_ONCE:
                    yield pyarrow.concat_arrays(run)
                    run, cells, size = [], 0, 0
        yield pyarrow.concat_arrays([*run, pyarrow.array([], pyarrow.large_string())])

    def _fitted(self, row: list[str], number: int) -> list[str]:
        """Only empty cells may be added or cut. A workbook leaves out those at a row's end."""
        width = len(self._header)
        if "".join(row[width:]).strip():
            advice = (
                f"A cell that contains {self._separator!r} must be in quotes, and each" if self._separator else "Each"
            )
            raise InputError(
                f"{self.file.path}, row {number}: it has more cells than the header. {advice} column needs a heading."
            )
        if self._separator and "".join(self._header[len(row) :]).strip() and "".join(row).strip():
            raise InputError(
                f"{self.file.path}, row {number}: it has {len(row)} of the header's {width} cells, so its columns are "
                "not known. Add its empty cells or, if it is a footer, remove it."
            )
        return row[:width] + [""] * (width - len(row))


def _find_header(file: AnyFile, names: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number, separator and cells of the row that has the most of these names. Parquet's row is 0."""
    wanted, most = {plain(name) for name in names}, 0
    best: tuple[int, str, list[str]] = (1, SEPARATORS[0], [])
    with naming_faults(file):
        if file.name.endswith((".parquet", ".pq")):
            with file.open() as stream:
                parquet = pyarrow.parquet.ParquetFile(stream)
                return 0, "", [*parquet.schema_arrow.names, *_counted_columns(parquet)]
        for separator in [""] if is_workbook(file) else SEPARATORS:
            with suppress(QuoteError), closing(rows_of(file, separator)) as rows:
                for number, row in enumerate(islice(rows, HEADER_SEARCH_ROWS), 1):
                    if (found := len(wanted.intersection(map(plain, row)))) > most:
                        best, most = (number, separator, row), found
                    if most == len(wanted):
                        return best
    return best


def _counted_columns(parquet: pyarrow.parquet.ParquetFile) -> dict[str, range]:
    """pandas stores an index such as 1, 2, 3 as a range and not as a column."""
    indices = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = (index for index in indices if isinstance(index, dict) and index["name"])
    return {index["name"]: range(index["start"], index["stop"], index["step"]) for index in ranges}
