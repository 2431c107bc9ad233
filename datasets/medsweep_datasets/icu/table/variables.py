"""The measurements in a table's rows, which are the same whether it is long or wide."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import as_text, plain, refuse_cell, written_cells
from medsweep_datasets.raw.tables import Table

MAX_VARIABLES = 1000

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # each measurement's place among the rows, variable and value

_UNNAMED = re.compile(r"|unnamed:_\d+|__index_level_\d+__")  # the row numbers that pandas and R add


class Variables:
    """Numbers them as they appear. If some are `wanted`, as by a trained model, no other is read."""

    def __init__(
        self, table: Table, layout: Layout, wanted: Sequence[str], ignore: Sequence[str], dropped: Counter[str]
    ) -> None:
        self._table, self._layout, self._dropped = table, layout, dropped
        self._ignored, self._is_closed = {plain(name) for name in ignore}, bool(wanted)
        self._numbers = {plain(name): number for number, name in enumerate(wanted)}
        self.names, self._unmet = list(wanted), {plain(name): name for name in ignore}
        for heading in table.headings:
            self._unmet.pop(plain(heading), None)
        if not layout.value:
            self.refuse_unknown_ignored()
        roles = {plain(column) for column in layout.columns}
        others = [name for name in table.headings if plain(name) not in roles and not _UNNAMED.fullmatch(plain(name))]
        self.columns = [layout.value] if layout.value else [name for name in others if self._number(name) >= 0]
        self.unread_columns = [name for name in others if name not in self.columns]
        if not self.columns:
            raise InputError(f"{table.file.path} has no column that could be a variable.")

    def refuse_unknown_ignored(self) -> None:
        """A mistyped name would leave in what the user meant to keep from the model."""
        if self._unmet:
            raise InputError(f"{self._table.file.path} has no variable {', '.join(self._unmet.values())} to --ignore.")

    def read(self, cells: dict[str, pd.Series]) -> Found:
        if self._layout.variable:
            return self._read_long(cells[self._layout.variable], cells[self.columns[0]])
        try:
            values = np.column_stack([*self._table.numbers({name: cells[name] for name in self.columns}).values()])
        except InputError as error:
            advice = " --ignore leaves out a column, --day names dates, and a long table needs --variable and --value."
            raise InputError(f"{error}{advice * (not self._is_closed)}") from None
        rows, columns = np.nonzero(~np.isnan(values))
        return rows, np.array([self._number(name) for name in self.columns])[columns], values[rows, columns]

    def _read_long(self, names: pd.Series, cells: pd.Series) -> Found:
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
            (values,) = self._table.numbers({self.columns[0]: cells.iloc[rows]}).values()
        except InputError as error:
            raise InputError(f"{error}{' --ignore leaves out a variable.' * (not self._is_closed)}") from None
        return rows, variables, values

    def _number(self, name: str) -> int:
        """-1 if it is left out."""
        key, path = plain(name), self._table.file.path
        self._unmet.pop(key, None)
        if key not in self._numbers and key not in self._ignored and not self._is_closed:
            if key in ("stay", "minute"):
                raise InputError(f"{path}: a variable cannot be named {name}. Rename it, or give --ignore {name}.")
            if len(self.names) == MAX_VARIABLES:
                raise InputError(f"{path} has over {MAX_VARIABLES:,} variables, which is the limit.")
            self._numbers[key] = len(self.names)
            self.names.append(name)
        return self._numbers.get(key, -1)
