"""Flags that `prepare` and `predict` share."""

from typing import Annotated, Any, Literal

from typer import Option


def for_tables(help: str, metavar: str | None = "COLUMN", *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="A table of time series")


def for_scans(help: str, metavar: str | None, *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="A folder of scans")


Stage = Annotated[
    Literal["imputed", "merged", "raw"] | None,
    Option(help="For hirid: which stage to read. By default, the model's, or else the first that is there."),
]
Stay = Annotated[str | None, for_tables("The id of each row's stay.")]
Time = Annotated[str | None, for_tables("A timestamp, or the time since admission.")]
Day = Annotated[str | None, for_tables("The date, where --time is only the time of day.")]
Variable = Annotated[str | None, for_tables("In a long table, what each row measures.")]
Value = Annotated[str | None, for_tables("In a long table, each row's number.")]
Ignore = Annotated[list[str] | None, for_tables("A column or variable to leave out. May be repeated.", "NAME")]
TimeUnit = Annotated[
    Literal["seconds", "minutes", "hours", "days"] | None,
    for_tables("Of times that are numbers. By default, the one in the column's name.", None),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, for_tables("How to read 01/02/2024, if no row shows it.", None)
]
MaxGap = Annotated[
    str | None,
    for_tables("The longest time between a stay's rows that is no typing slip. By default, 25d or more.", "40d"),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files in --out that this job did not write.")]
