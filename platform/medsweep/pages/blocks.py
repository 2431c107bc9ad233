from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    name: str  # of its files, and so never a user's text
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    is_csv_only: bool = False  # for one too long to read
    estimate: str | None = None  # the column whose interval `low` and `high` hold. Only the CSV keeps the three apart.


@dataclass(frozen=True)
class Chart:
    name: str  # as a table's
    caption: str
    draw: Callable[["Figure"], None]
    height: float = 3.0  # in inches


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Finding:
    """A section's answer."""

    text: str


Block = str | Finding | Table | Chart | Picture | Code


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: dict[str, list[Block]]  # by heading; an empty one is left out
