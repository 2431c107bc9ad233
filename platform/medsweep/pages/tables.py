"""A table as text, CSV, Markdown and LaTeX. Only the CSV keeps every digit."""

import re
from collections.abc import Sequence

from medsweep.pages.blocks import Cell, Table


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}" if cell == 0 or 0.01 <= abs(cell) < 1e6 else f"{cell:.3g}"
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else " ".join(cell.splitlines())


def text_rows(table: Table) -> list[list[str]]:
    """The header, and then each row."""
    return [[cell_text(cell) for cell in row] for row in (table.header, *table.rows)]


def with_interval(estimate: Cell, ends: Sequence[Cell] | None) -> str:
    """As a paper prints it: 0.856 [0.828, 0.882]."""
    if not (ends and ends[0] is not None):
        return cell_text(estimate)
    return "{} [{}, {}]".format(*_alike(estimate, *ends))


def _alike(*cells: Cell) -> list[str]:
    """To the same decimals, unless all are too small for three."""
    is_large = any(isinstance(cell, float) and 0.01 <= abs(cell) < 1e6 for cell in cells)
    return [f"{cell:.3f}" if is_large and isinstance(cell, float) else cell_text(cell) for cell in cells]


def for_reading(table: Table) -> Table:
    """With each estimate's interval in its cell, and its `sd` to the same decimals."""
    if table.estimate is None or "low" not in table.header:
        return table
    at, low = table.header.index(table.estimate), len(table.header) - 1 - table.header[::-1].index("low")
    rows = [[*row[:at], with_interval(row[at], row[low : low + 2]), *row[at + 1 :]] for row in table.rows]
    if "sd" in table.header[at:]:
        sd = table.header.index("sd", at)
        for row, original in zip(rows, table.rows, strict=True):
            row[sd] = _alike(original[at], original[sd])[1] or None
    has_intervals = any(row[low] is not None for row in table.rows)
    header = [*table.header[:at], table.estimate + " [95% interval]" * has_intervals, *table.header[at + 1 :]]
    return Table(table.name, table.caption, header[:low] + header[low + 2 :], [r[:low] + r[low + 2 :] for r in rows])


def numeric_columns(table: Table) -> list[bool]:
    return [not any(isinstance(row[column], str) for row in table.rows) for column in range(len(table.header))]


def as_csv(table: Table) -> str:
    import pandas as pd

    from medsweep_datasets.raw.export import to_spreadsheet_csv

    return to_spreadsheet_csv(pd.DataFrame(table.rows, columns=table.header, dtype=object))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.splitlines()))


def as_markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ([*map(markdown_text, row)] for row in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *body))


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package but fontenc's T1."""
    from pylatexenc.latexencode import unicode_to_latex

    def escaped(cell: str) -> str:
        latex = unicode_to_latex(cell, unknown_char_policy="unihex", unknown_char_warning=False)
        latex = re.sub(r"(?<![\w-])-(?=\d)", "$-$", latex)
        return f"{{{latex}}}" if latex.startswith(("[", "*")) else latex  # or the \\ before it would take it

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in text_rows(table))
    columns = "".join("r" if is_numeric else "l" for is_numeric in numeric_columns(table))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
