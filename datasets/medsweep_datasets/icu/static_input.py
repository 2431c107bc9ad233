"""One static input, from a cell to a model's columns. Registered models embed this file."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class StaticInput:
    """A number is standardised. A category is one column of 1 or 0 for each of `categories`. Unknown is all 0."""

    name: str
    categories: Sequence[str] = ()
    mean: float = 0
    std: float = 1

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]

    def encode(self, value: float | str | None) -> list[float]:
        if self.categories:
            return [value == category for category in self.categories]
        return [0 if value is None else (float(value) - self.mean) / self.std]


def as_category(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
