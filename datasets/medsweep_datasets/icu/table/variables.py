"""A cohort's variables, whichever of its tables they come from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import Variable
from medsweep_datasets.icu.renamed import ignore_flags, refuse_renamed
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.values import NINES, refuse_a_stand_in
from medsweep_datasets.raw.names import plain

MAX_VARIABLES = 1000


class Variables:
    """Numbers them as they appear. If some are `wanted`, as by a trained model, no other is read.

    `known` are the other names in that model's training tables.
    """

    def __init__(self, layout: Layout, wanted: Sequence[str], known: Sequence[str]) -> None:
        self._layout, self.is_closed = layout, bool(wanted)
        self._left_out = {plain(name) for name in (*layout.ignore, *layout.inputs)}
        self._known = {plain(name) for name in known}
        self._numbers = {plain(name): number for number, name in enumerate(wanted)}
        self.names = list(wanted)
        self.unknown: dict[str, str] = {}  # neither wanted, known nor ignored, by plain name
        self.met: set[str] = set()  # the plain name of every column and variable
        self.outcomes: set[str] = set()  # by plain name. A variable of that name would give the label away.
        self.as_outcomes: dict[str, None] = {}  # those that were left out so
        self.counts = np.zeros(MAX_VARIABLES, np.int64)  # of each one's measurements
        self._highest = np.full((2, MAX_VARIABLES), -np.inf)  # of all its values, and of those that are not all nines
        self._units: dict[str, dict[str, str]] = defaultdict(dict)

    @property
    def measured(self) -> list[str]:
        """As first spelled."""
        return [self.names[number] for number in np.flatnonzero(self.counts)]

    @property
    def unmeasured(self) -> list[str]:
        return [name for name, count in zip(self.names, self.counts, strict=False) if not count]

    @property
    def units(self) -> dict[str, str]:
        """Those that long tables give, by the variable's plain name."""
        return {key: unit for key, units in sorted(self._units.items()) for unit in units.values()}

    def has_role(self, name: str) -> bool:
        return plain(name) in self._left_out | self.outcomes

    def number(self, name: str, path: object) -> int:
        """-1 if it is left out."""
        self.met.add(key := plain(name))
        if key in self._left_out:
            return -1
        if key in self.outcomes:
            self.as_outcomes[name] = None
            return -1
        if key not in self._numbers and self.is_closed:
            if key not in self._known:
                self.unknown.setdefault(key, name)
        elif key not in self._numbers:
            if key in ("stay", "minute"):
                raise InputError(f"{path}: a variable cannot be named {name}. Rename it, or give --ignore {name}.")
            if len(self.names) == MAX_VARIABLES:
                raise InputError(f"{path} has over {MAX_VARIABLES:,} variables, which is the limit.")
            self._numbers[key] = len(self.names)
            self.names.append(name)
        return self._numbers.get(key, -1)

    def add(self, variables: np.ndarray, values: np.ndarray) -> None:
        self.counts += np.bincount(variables, minlength=MAX_VARIABLES)
        np.maximum.at(self._highest[0], variables, values)
        np.maximum.at(self._highest[1], variables, np.where(np.isin(values, NINES), -np.inf, values))

    def add_unit(self, number: int, unit: str, place: str, column: str) -> None:
        name, units = self.names[number], self._units[plain(self.names[number])]
        if trained := self._layout.units.get(plain(name)):
            units.setdefault(_unit_key(trained), trained)
        units.setdefault(_unit_key(unit), unit)
        if len(units) > 1:
            first, second = units.values()
            raise InputError(
                f"{place}: {name} is in {second} here, and in {first} {'for the model' if trained else 'before'}. "
                f"Convert it to one unit, or give each a variable of its own. "
                f"If they are the same, give --ignore {column}."
            )

    def refuse_unmet_names(self, paths: str) -> None:
        """A mistyped name would leave in what the user meant to keep from the model."""
        for flag, names in (("--ignore", self._layout.ignore), ("--input", self._layout.inputs)):
            if not self.is_closed and (unmet := [name for name in names if plain(name) not in self.met]):
                raise InputError(f"{paths} has no variable {', '.join(unmet)} to {flag}.")

    def refuse_absent(self, paths: str, is_wide: bool) -> None:
        """A model fills a variable that it does not get with its mean."""
        if not self.is_closed:
            return
        absent = [name for name in self.unmeasured if not self.has_role(name)]
        advice = "A long table needs --variable and --value. " * (is_wide and not self.counts.any())
        missing = [name for name in absent if is_wide and plain(name) not in self.met]
        refuse_renamed(paths, absent, [*self.unknown.values()], advice, missing)
        if missing:
            raise InputError(
                f"{paths} has no column named {', '.join(missing)}. If it was never measured, give "
                f"{ignore_flags(missing)}."
            )

    def refuse_stand_ins(self, described: Mapping[str, Variable]) -> None:
        """`described` is by plain name. A declared range settles what is a measurement."""
        for name, highest in zip(self.names, self._highest.T, strict=False):
            if described.get(plain(name), Variable(name, "")).high == Variable.high:
                refuse_a_stand_in(name, *highest)


def _unit_key(unit: str) -> str:
    return "".join(sign for sign in unit.casefold() if sign not in " °.")
