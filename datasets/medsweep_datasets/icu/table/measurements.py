"""The measurements in one table's rows, which are the same whether it is long or wide."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.values import ValueReader
from medsweep_datasets.icu.table.variables import Variables
from medsweep_datasets.raw.cells import as_text, distinct_cells, refuse_cell, refuse_row
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.tables import Table, is_unnamed

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # each measurement's place among the rows, variable and value

_UNITS = re.compile(r"(\w*_)?(units?|uom)|valueuom|unit_?of_?measure\w*|unit_source_value")
NOTHING: Found = np.zeros(0, int), np.zeros(0, int), np.zeros(0)


class Measurements:
    def __init__(
        self, table: Table, own: Layout, variables: Variables, values: ValueReader, dropped: Counter[str]
    ) -> None:
        self._table, self._own, self._variables, self._values, self._dropped = table, own, variables, values, dropped
        self.faults: dict[str, InputError] = {}  # of the columns that turned out to hold more than numbers
        self._spellings: dict[str, str] = {}  # of a long table's variables, by plain name
        roles = {plain(column) for column in own.columns}
        others = [name for name in table.headings if plain(name) not in roles and not is_unnamed(name)]
        if not own.value:
            table.refuse_unnamed(but=own.ignore)
        self.columns = [name for name in others if not own.value and variables.number(name, table.file.path) >= 0]
        units = (name for name in others if _UNITS.fullmatch(plain(name)) and not re.search("care|icu", plain(name)))
        self.units = [name for name in units if own.value and not variables.has_role(name)][:1]
        inputs = {plain(name) for name in own.inputs}
        self.unread = [name for name in others if name not in self.columns + self.units and plain(name) not in inputs]

    def read(self, cells: dict[str, pd.Series]) -> Found:
        return self._read_long(cells) if self._own.value else self._read_wide(cells)

    def inputs_among_rows(self, cells: dict[str, pd.Series]) -> dict[str, np.ndarray]:
        """Which rows of a long table hold each static input."""
        if not (self._own.variable and self._own.inputs):
            return {}
        codes, distinct = pd.factorize(as_text(cells[self._own.variable]))
        keys = np.array([plain(name) for name in distinct], object)
        return {name: (keys == plain(name))[codes] for name in self._own.inputs if plain(name) in keys}

    def _read_wide(self, cells: dict[str, pd.Series]) -> Found:
        if not (numbers := self._numbers_in(cells)):
            return NOTHING
        values = np.column_stack([*numbers.values()])
        rows, columns = np.nonzero(~np.isnan(values))
        return rows, np.array([self._number(name) for name in numbers])[columns], values[rows, columns]

    def _read_long(self, part: dict[str, pd.Series]) -> Found:
        names, cells = part[str(self._own.variable)], part[str(self._own.value)]
        has_value = cells.notna().to_numpy() if cells.dtype.kind in "biuf" else distinct_cells(cells)[1] >= 0
        text = as_text(names)
        if (wrong := has_value & (text == "")).any():
            refuse_cell(self._table.file, names, wrong, "cannot name a variable")
        self._dropped["rows with no value"] += int((~has_value & (text != "")).sum())
        rows = np.flatnonzero(has_value)
        codes, distinct = pd.factorize(text[rows])
        numbers = np.array([self._number(name) for name in distinct], int)
        for code in np.flatnonzero(numbers >= 0).tolist():
            self._refuse_two_spellings(distinct[code], names, rows, codes, code)
        inputs, is_closed = {plain(name) for name in self._own.inputs}, self._variables.is_closed
        is_dropped = (numbers < 0) & np.array([plain(name) not in inputs for name in distinct], bool)
        reason = "rows of variables that the model does not take" if is_closed else "rows of ignored variables"
        self._dropped[reason] += int(is_dropped[codes].sum())
        rows, variables = rows[numbers[codes] >= 0], numbers[codes][numbers[codes] >= 0]
        for column in self.units:
            self._note_units(part[column].iloc[rows], variables)
        try:
            (values,) = self._values.numbers(self._table, {str(cells.name): cells.iloc[rows]}).values()
        except InputError as error:
            advice = " --ignore leaves out a variable, --input takes a static one, and --missing names an empty cell."
            raise InputError(f"{error}{advice * (not is_closed)}") from None
        known = ~np.isnan(values)
        self._dropped["rows with no value"] += int((~known).sum())
        return rows[known], variables[known], values[known]

    def _refuse_two_spellings(
        self, name: str, names: pd.Series, rows: np.ndarray, codes: np.ndarray, code: int
    ) -> None:
        """PaO2 is arterial, and PAO2 alveolar."""
        spelling = "_".join(unicodedata.normalize("NFC", name).split())
        if (earlier := self._spellings.setdefault(plain(name), spelling)) != spelling:
            fault = f"{name} differs from {earlier} only in letter case. Write one variable in one way, or rename one"
            refuse_row(self._table.file, names.index[rows[codes == code][0]], names.name, fault)

    def _note_units(self, cells: pd.Series, variables: np.ndarray) -> None:
        units, places = distinct_cells(cells)
        pairs = pd.DataFrame({"variable": variables, "unit": places}, cells.index)[places >= 0].drop_duplicates()
        for row, variable, place in pairs.itertuples():
            self._variables.add_unit(
                variable, units.iloc[place], f"{self._table.file.path}, row {row}", str(cells.name)
            )

    def _numbers_in(self, cells: dict[str, pd.Series]) -> dict[str, np.ndarray]:
        """A column of text is set aside with its fault: it may prove to be an id, which gets other advice."""
        columns = {name: cells[name] for name in self.columns if name not in self.faults}
        try:
            return self._values.numbers(self._table, columns)
        except InputError:
            if self._variables.is_closed:
                raise
        advice = (
            "--ignore leaves out a column, --missing names an empty cell, --day names dates, and a long table needs "
            "--variable and --value."
        )
        for name, column in columns.items():
            try:
                self._values.numbers(self._table, {name: column})
            except InputError as error:
                if "--decimal" in str(error):
                    raise
                self.faults[name] = InputError(f"{error} {advice}")
        return self._values.numbers(self._table, {name: columns[name] for name in columns if name not in self.faults})

    def _number(self, name: str) -> int:
        return self._variables.number(name, self._table.file.path)
