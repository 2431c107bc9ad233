"""Which of a user's files holds what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.table_files import tables_at
from medsweep_datasets.raw.tables import Table, is_unnamed

Source = tuple[Table, Layout]  # with the layout as that table has it

_UNITS_AS_STAY = r"(?i)|-|units?|[\[(].*[\])]"
_UNITS_AS_TIME = r"\D*"


@dataclass(frozen=True)
class Paths:
    """Each is a file, a folder or an archive. A folder of `series` may hold the others too."""

    series: Sequence[Path]
    static: Sequence[Path] = ()
    outcomes: Sequence[Path] = ()
    others: Sequence[Path] = ()  # that other flags name


@dataclass
class Sources:
    series: list[Source] = field(default_factory=list)
    static: list[Source] = field(default_factory=list)
    outcomes: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def tables(self) -> list[Table]:
        return [table for table, _ in (*self.series, *self.static, *self.outcomes)]


def open_sources(paths: Paths, layout: Layout) -> Sources:
    """Reads only their headers."""

    def tables_in(path: Path) -> list[Table]:
        names = [*layout.columns, *layout.inputs]
        return [Table(file, [], names, layout.decimal) for file in tables_at(path, layout.encoding)]

    sources, skipped = Sources(), list[str]()
    others = [table for path in paths.others for table in tables_in(path)]
    for role, given in (("static", paths.static), ("outcomes", paths.outcomes), ("series", paths.series)):
        taken = {_signature(table) for table in (*sources.tables, *others)}
        for tables in map(tables_in, given):
            is_several = len(tables) > 1
            if role == "series" and is_several:
                tables = [table for table in tables if _signature(table) not in taken]
            getattr(sources, role).extend(_sources_among(tables, is_several, layout, role, skipped))
    if not sources.series:
        raise InputError(f"{', '.join(map(str, paths.series))} holds no table of measurements.")
    if layout.variable and not any(own.variable for _, own in sources.series):
        sources.series[0][0].require([layout.variable, str(layout.value)])
    for role in ("day", "label", "patient", "split_by"):
        if (name := getattr(layout, role)) and not any(name in table for table in sources.tables):
            sources.tables[-1].require([name])
    sources.notes += [f"Not read, having no column {layout.stay}: {', '.join(skipped)}."] * bool(skipped)
    units = [f"{table.file.path}, row {table.skipped_row}" for table in sources.tables if table.skipped_row]
    sources.notes += [f"Not read, being a row of units: {'; '.join(units)}."] * bool(units)
    return sources


def only_other_column(table: Table, known: Sequence[str], what: str) -> str:
    """The one column of a table that has no other role."""
    others = [name for name in table.headings if plain(name) not in map(plain, known) and not is_unnamed(name)]
    if len(others) != 1:
        raise InputError(f"{table.file.path} has the columns {', '.join(table.headings)[:300]}. {what}.")
    return others[0]


def _signature(table: Table) -> tuple[object, ...]:
    """Equal for a table and for its copy in a folder or an archive. Two tables may well both be part-0.parquet."""
    return table.file.name, table.file.sheet, *table.headings


def _sources_among(
    tables: Sequence[Table], may_skip: bool, layout: Layout, role: str, skipped: list[str]
) -> Iterator[Source]:
    """Of several files in a folder or an archive, or several sheets, those with none of our columns are skipped."""
    for table in tables:
        own, is_series = layout.of_table(table), role == "series"
        has_stay, has_time = own.stay in table, own.time in table
        if role == "static" and own.patient and not has_stay:
            yield table, own
            continue
        if may_skip and not (has_stay or has_time or own.variable):
            skipped.append(table.file.path)
            continue
        sheet = " Name one sheet as BOOK.xlsx/SHEET." * bool(table.file.sheet)
        advice = (
            " Give a table with no times as --static or --outcomes, and a time column's other name as a second --time."
            + sheet
        )
        try:
            needed = [own.stay, own.time, own.variable, own.value] if is_series else [own.stay]
            table.require([*filter(None, needed)], has_named=has_stay or has_time)
        except InputError as error:
            raise InputError(f"{error}{advice * (has_stay and not has_time)}") from None
        table.skip_units(*((own.time, _UNITS_AS_TIME) if is_series else (own.stay, _UNITS_AS_STAY)))
        yield table, own
