"""The measurements in a table's rows, which are the same whether it is long or wide."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.renamed import ignore_flags, refuse_renamed
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import as_text, plain, refuse_cell, written_cells
from medsweep_datasets.raw.tables import Table

MAX_VARIABLES = 1000

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # each measurement's place among the rows, variable and value

_UNNAMED = re.compile(r"|unnamed:_\d+|__index_level_\d+__")  # the row numbers that pandas and R add
_NOTHING: Found = np.zeros(0, int), np.zeros(0, int), np.zeros(0)


class Variables:
    """Numbers a table's variables as they appear. If some are `wanted`, as by a trained model, no other is read."""

    def __init__(
        self, table: Table, layout: Layout, wanted: Sequence[str], known: Sequence[str], dropped: Counter[str]
    ) -> None:
        self._table, self._layout, self._dropped = table, layout, dropped
        self._ignored, self._is_closed = {plain(name) for name in layout.ignore}, bool(wanted)
        self._inputs, self._known = {plain(name) for name in layout.inputs}, {plain(name) for name in known}
        self._numbers = {plain(name): number for number, name in enumerate(wanted)}
        self.names = list(wanted)
        self.unknown: dict[str, str] = {}  # neither wanted, known nor ignored, by plain name
        self.faults: dict[str, InputError] = {}  # of the columns that turned out to hold more than numbers
        self._met = {plain(heading) for heading in table.headings}
        if not layout.value:
            self.refuse_unmet_names()
        roles = {plain(column) for column in layout.columns}
        others = [name for name in table.headings if plain(name) not in roles and not _UNNAMED.fullmatch(plain(name))]
        offered = [name for name in others if not layout.value or plain(name) in self._inputs]
        self.columns = [name for name in offered if self._number(name) >= 0]  # that are a variable each
        self.unread_columns = [name for name in others if name not in self.columns]
        if not (self.columns or layout.value or wanted):
            raise InputError(f"{table.file.path} has no column that could be a variable.")

    def has_role(self, name: str) -> bool:
        return plain(name) in self._inputs | self._ignored

    def refuse_unmet_names(self) -> None:
        """A mistyped name would leave in what the user meant to keep from the model."""
        for flag, names in (("--ignore", self._layout.ignore), ("--input", self._layout.inputs)):
            if not self._is_closed and (unmet := [name for name in names if plain(name) not in self._met]):
                raise InputError(f"{self._table.file.path} has no variable {', '.join(unmet)} to {flag}.")

    def refuse_absent(self, counts: np.ndarray) -> None:
        """A model fills a variable that it does not get with its mean. `counts` has each one's measurements."""
        if not self._is_closed:
            return
        path, is_wide = self._table.file.path, not self._layout.value
        absent = [
            name for name, n in zip(self.names, counts, strict=True) if not n and plain(name) not in self._ignored
        ]
        unknown = [*self.unknown.values()]
        if not is_wide and self._inputs.intersection(map(plain, absent)):
            unknown += [name for name in self.unread_columns if plain(name) not in self._known | self._ignored]
        advice = "A long table needs --variable and --value. " * (is_wide and not counts.any())
        missing = [name for name in absent if is_wide and name not in self._table]
        refuse_renamed(path, absent, unknown, advice, missing)
        if missing:
            raise InputError(
                f"{path} has no column named {', '.join(missing)}. If it was never measured, give "
                f"{ignore_flags(missing)}."
            )

    def refuse_text(self) -> None:
        for fault in self.faults.values():
            raise fault

    def read(self, cells: dict[str, pd.Series]) -> Found:
        """Of the columns that are a variable each."""
        if not (numbers := self._numbers_in(cells)):
            return _NOTHING
        values = np.column_stack([*numbers.values()])
        rows, columns = np.nonzero(~np.isnan(values))
        return rows, np.array([self._number(name) for name in numbers])[columns], values[rows, columns]

    def read_long(self, part: dict[str, pd.Series]) -> Found:
        """Of the columns --variable and --value."""
        if not (self._layout.variable and self._layout.value):
            return _NOTHING
        names, cells = part[self._layout.variable], part[self._layout.value]
        has_value = cells.notna() if cells.dtype.kind in "biuf" else cells.index.isin(written_cells(cells).index)
        text = as_text(names)
        if (wrong := has_value & (text == "")).any():
            refuse_cell(self._table.file, names, wrong, "cannot name a variable")
        self._dropped["rows with no value"] += int((~has_value & (text != "")).sum())
        rows = np.flatnonzero(has_value)
        codes, distinct = pd.factorize(text[rows])
        variables = np.array([self._number(name) for name in distinct], int)[codes]
        reason = "rows of variables that the model does not take" if self._is_closed else "rows of ignored variables"
        self._dropped[reason] += int((variables < 0).sum())
        rows, variables = rows[variables >= 0], variables[variables >= 0]
        try:
            (values,) = self._table.numbers({self._layout.value: cells.iloc[rows]}).values()
        except InputError as error:
            raise InputError(f"{error}{' --ignore leaves out a variable.' * (not self._is_closed)}") from None
        return rows, variables, values

    def _numbers_in(self, cells: dict[str, pd.Series]) -> dict[str, np.ndarray]:
        """A column of text is set aside with its fault: it may prove to be an id, which gets other advice."""
        columns = {name: cells[name] for name in self.columns if name not in self.faults}
        try:
            return self._table.numbers(columns)
        except InputError:
            if self._is_closed:
                raise
        advice = "--ignore leaves out a column, --day names dates, and a long table needs --variable and --value."
        for name, column in columns.items():
            try:
                self._table.numbers({name: column})
            except InputError as error:
                if self.has_role(name):
                    raise InputError(f"{error} Write it as numbers, such as 0 and 1, or --ignore it.") from None
                self.faults[name] = InputError(f"{error} {advice}")
        return self._table.numbers({name: column for name, column in columns.items() if name not in self.faults})

    def _number(self, name: str) -> int:
        """-1 if it is left out."""
        key, path = plain(name), self._table.file.path
        self._met.add(key)
        if key in self._ignored:
            return -1
        if key not in self._numbers and self._is_closed:
            if key not in self._known:
                self.unknown.setdefault(key, name)
        elif key not in self._numbers:
            if key in ("stay", "minute"):
                raise InputError(f"{path}: a variable cannot be named {name}. Rename it, or give --ignore {name}.")
            if len(self.names) == MAX_VARIABLES:
                raise InputError(f"{path} has over {MAX_VARIABLES:,} variables, which is the limit.")
            self._numbers[key] = len(self.names)
            self.names.append(name)
        return self._numbers.get(key, -1)
