"""Which column of a user's table holds what."""

from collections.abc import Sequence
from dataclasses import dataclass

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import plain
from medsweep_datasets.raw.times import DateOrder


@dataclass(frozen=True)
class Layout:
    """A long table has `variable` and `value`. In a wide one, each column that has no other role is a variable."""

    stay: str
    time: str
    variable: str | None = None
    value: str | None = None
    label: str | None = None
    patient: str | None = None
    time_unit: str | None = None
    dates: DateOrder | None = None
    day: str | None = None  # where `time` is only the time of day
    is_elapsed: bool = False  # whether 07:30 is known to count from admission
    max_gap: str | None = None  # between two of a stay's dates, such as 40d
    inputs: Sequence[str] = ()  # variables, though they never change within a stay
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        if bool(self.variable) != bool(self.value):
            raise InputError("A long table needs both --variable and --value, and a wide one neither.")
        roles: dict[str, str] = {}
        for role in ("stay", "time", "day", "variable", "value", "label"):
            if (column := getattr(self, role)) and roles.setdefault(plain(column), role) != role:
                raise InputError(f"--{roles[plain(column)]} and --{role} name the same column, {column}.")
        taken = roles | {plain(self.patient or ""): "patient"} | {plain(name): "ignore" for name in self.ignore}
        for name in self.inputs:
            if plain(name) in taken:
                raise InputError(f"--{taken[plain(name)]} and --input name the same column, {name}.")

    @property
    def columns(self) -> list[str]:
        named = (self.stay, self.time, self.day, self.variable, self.value, self.label, self.patient)
        return list(dict.fromkeys(filter(None, named)))
