"""Which column of a user's tables holds what, and how their cells are written."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.numbers import DecimalMark
from medsweep_datasets.raw.times import DateOrder

ROLES_BY_FILE = ("stay", "time", "variable", "value")  # whose columns each file may name otherwise


@dataclass(frozen=True)
class Layout:
    """A long table has `variable` and `value`. In a wide one, each column that has no other role is a variable."""

    stay: str
    time: str
    variable: str | None = None
    value: str | None = None
    other_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for each of `ROLES_BY_FILE`
    label: str | None = None
    patient: str | None = None
    admission: str | None = None  # of the static table
    split_by: str | None = None
    time_unit: str | None = None
    dates: DateOrder | None = None
    time_format: str | None = None
    timezone: str | None = None
    day: str | None = None  # where `time` is only the time of day
    is_elapsed: bool = False  # whether 07:30 is known to count from admission
    max_gap: str | None = None  # between two of a stay's dates, such as 40d
    inputs: Sequence[str] = ()  # static ones, in tables of measurements
    categories: Sequence[str] = ()  # static inputs whose numbers are codes
    ignore: Sequence[str] = ()
    missing: Sequence[str] = ()  # further ways to write an empty cell
    decimal: DecimalMark | None = None
    encoding: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)  # that long tables gave their variables, by plain name

    def __post_init__(self) -> None:
        if bool(self.variable) != bool(self.value):
            raise InputError("A long table needs both --variable and --value, and a wide one neither.")
        roles: dict[str, str] = {}
        for role in ("stay", "time", "day", "variable", "value", "label"):
            for column in self.names_of(role):
                if roles.setdefault(plain(column), role) != role:
                    raise InputError(f"--{roles[plain(column)]} and --{role} name the same column, {column}.")
        taken = roles | {plain(self.patient or ""): "patient"} | {plain(name): "ignore" for name in self.ignore}
        for name in self.inputs:
            if plain(name) in taken:
                raise InputError(f"--{taken[plain(name)]} and --input name the same column, {name}.")
        if self.split_by and self.label and plain(self.split_by) == plain(self.label):
            raise InputError(f"--label and --split-by name the same column, {self.label}.")

    def names_of(self, role: str) -> list[str]:
        return [first, *self.other_names.get(role, ())] if (first := getattr(self, role)) else []

    @property
    def columns(self) -> list[str]:
        """Every name that has a role, apart from `inputs` and `ignore`."""
        roles = (*ROLES_BY_FILE, "day", "label", "patient", "admission", "split_by")
        return list(dict.fromkeys(name for role in roles for name in self.names_of(role)))

    def of_table(self, table: Container[str]) -> "Layout":
        """As one table has it: by its own names, and without the roles that it lacks, both long ones included."""
        found: dict[str, Any] = {
            role: next((name for name in self.names_of(role) if name in table), None)
            for role in (*ROLES_BY_FILE, "day", "label", "patient", "split_by")
        }
        needed = ROLES_BY_FILE if found["variable"] or found["value"] else ("stay", "time")
        return replace(self, **found | {role: found[role] or getattr(self, role) for role in needed}, other_names={})


def layout_fields(flags: Mapping[str, Any]) -> dict[str, Any]:
    """A flag of `ROLES_BY_FILE` may have been given several times."""
    lists = {role: names for role, names in flags.items() if role in ROLES_BY_FILE and isinstance(names, list)}
    others = {role: names[1:] for role, names in lists.items() if names[1:]}
    return {**flags, **{role: names[0] for role, names in lists.items()}, **({"other_names": others} if others else {})}
