import re

import pandas as pd


def to_spreadsheet_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which text stays text: a cell that a spreadsheet would run as a formula gets a leading quote."""
    safe = table.apply(lambda cells: cells if pd.api.types.is_numeric_dtype(cells) else cells.map(_as_text))
    return safe.rename(columns=_as_text).to_csv(index=False, header=header, lineterminator="\n")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-[0-9]+", cell)
    return f"'{cell}" if is_formula else cell
