"""Flags that `prepare` and `predict` share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from medsweep_datasets.errors import InputError
from medsweep_datasets.readers import READERS


def for_tables(help: str, metavar: str | None = "COLUMN", *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="Tables of time series")


def for_scans(help: str, metavar: str | None, *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="A folder of scans")


Stage = Annotated[
    Literal["imputed", "merged", "raw"] | None,
    Option(help="For hirid: which stage to read. By default, the model's, or else the first that is there."),
]
Static = Annotated[
    list[Path] | None, for_tables("A table with a row for each stay: its inputs, and its admission time.", "FILE")
]
Outcomes = Annotated[list[Path] | None, for_tables("A table with a label for each stay, or for each time.", "FILE")]
Stay = Annotated[list[str] | None, for_tables("The id of each row's stay. Repeat it where files name it otherwise.")]
Time = Annotated[list[str] | None, for_tables("A timestamp, or the time since admission. May be repeated.")]
Admission = Annotated[str | None, for_tables("Of --static: when a stay starts. By default, the date that is named so.")]
Day = Annotated[str | None, for_tables("The date, where --time is only the time of day.")]
Variable = Annotated[list[str] | None, for_tables("In a long table, what each row measures. May be repeated.")]
Value = Annotated[list[str] | None, for_tables("In a long table, each row's number. May be repeated.")]
Label = Annotated[str | None, for_tables("The outcome: yes or no, or a number, for a stay or each time.")]
Patient = Annotated[str | None, for_tables("Each stay's patient, whose stays then share a split.")]
Inputs = Annotated[
    list[str] | None,
    for_tables("A static input, such as age, in a table of measurements. May be repeated.", "NAME", "--input"),
]
Categories = Annotated[
    list[str] | None, for_tables("A static input whose numbers are codes. May be repeated.", "NAME", "--category")
]
Missing = Annotated[list[str] | None, for_tables("What else stands for an empty cell. May be repeated.", "999")]
Decimal = Annotated[Literal["point", "comma"] | None, for_tables("The decimal mark, if no number shows it.", None)]
Encoding = Annotated[str | None, for_tables("Of text files. By default, UTF-8.", "cp1252")]
TimeFormat = Annotated[str | None, for_tables("Of unusual timestamps, in strptime's codes.", "'%Y%m%d %H%M'")]
Timezone = Annotated[str | None, for_tables("Of local times, to undo changes of the clocks.", "Europe/Zurich")]
Ignore = Annotated[list[str] | None, for_tables("A column or variable to leave out. May be repeated.", "NAME")]
TimeUnit = Annotated[
    Literal["milliseconds", "seconds", "minutes", "hours", "days"] | None,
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


def for_readers(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that some reader understands."""
    understood = {option for reader in READERS.values() for option in reader.options}
    return {name: value for name, value in arguments.items() if name in understood}


def require_paths(paths: Iterable[Path], advice: str = "") -> None:
    for path in paths:
        if not (path.exists() or path.parent.is_file()):  # the second is a workbook's sheet
            raise InputError(f"{path} does not exist. {advice}".rstrip())
