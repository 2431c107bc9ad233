"""The static inputs that `predict` hands a model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.renamed import ignore_flags
from medsweep_datasets.icu.source import RawStay
from medsweep_datasets.icu.static import StaticValues
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.raw.names import plain


class WantedStatic:
    """A model's static inputs, by their column in its rows, less those that the user ignores."""

    def __init__(self, stored: Mapping[str, Mapping], ignore: Sequence[str]) -> None:
        self.columns, ignored = list(stored), set(map(plain, ignore))
        inputs = {column: StaticInput(**fields) for column, fields in stored.items()}
        self.inputs = {column: one for column, one in inputs.items() if ignored.isdisjoint((column, one.name))}
        self._values: StaticValues = {}
        self._stays, self._known = 0, Counter[str]()

    @property
    def absent(self) -> list[str]:
        return [one.name for column, one in self.inputs.items() if column not in self._values]

    @property
    def notes(self) -> list[str]:
        """Once the stays have passed through `added_to`."""
        unknown = {one.name: self._stays - self._known[column] for column, one in self.inputs.items()}
        counts = [f"{name} in {count:,}" for name, count in unknown.items() if count and name not in self.absent]
        return [f"Of {self._stays:,} stays, the model takes for unknown: {', '.join(counts)}."] * bool(counts)

    def take(self, values: StaticValues) -> None:
        """From the files. Categories that are mostly unknown to the model are most likely spelled otherwise."""
        found = {plain(name): own for name, own in values.items()}
        names = {column: column if column in found else one.name for column, one in self.inputs.items()}
        self._values = {column: found[name] for column, name in names.items() if name in found}
        for column, own in self._values.items():
            one = self.inputs[column]
            if one.categories and 2 * sum(value not in one.categories for value in own.values()) > len(own):
                raise InputError(
                    f"Most values of {one.name} are none of the model's: {', '.join(one.categories)}. Write them so, "
                    f"or give {ignore_flags([one.name])} to take them for unknown."
                )

    def added_to(self, stays: Iterable[RawStay], dropped: Counter[str]) -> Iterator[RawStay]:
        for stay in stays:
            static = {}
            for column, one in self.inputs.items():
                value = self._values.get(column, {}).get(stay.id, stay.static.get(one.name))
                if value is not None and one.categories and value not in one.categories:
                    dropped[f"values of {one.name} that the model does not know"] += 1
                elif value is not None:
                    static[column] = value
            self._stays += 1
            self._known.update(static.keys())
            yield replace(stay, static=static)
