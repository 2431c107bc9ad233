from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from medsweep.redaction import redacted

# Names come from users, so nothing is read as markup.
console = Console(markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    console.print(redacted(text), soft_wrap=True)


def table(rows: Sequence[Sequence[str]]) -> Table:
    """The first row is the header."""
    built = Table(box=box.SIMPLE_HEAD if console.is_terminal else None, show_edge=False, pad_edge=False)
    for heading in rows[0]:
        built.add_column(heading, overflow="fold")
    for row in rows[1:]:
        built.add_row(*row)
    return built


def say_table(rows: Sequence[Sequence[str]]) -> None:
    # A log has no width to fit.
    (console if console.is_terminal else Console(markup=False, highlight=False, emoji=False, width=1000)).print(
        table(rows)
    )
