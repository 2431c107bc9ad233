"""One static input, from a cell to a model's columns. Registered models embed this file."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

FAR, _FURTHEST = 5, 1000  # standard deviations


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

    @property
    def is_flag(self) -> bool:
        """Whether its mean and deviation are those of 0s and 1s."""
        return not self.categories and math.isclose(self.std**2, self.mean * (1 - self.mean), rel_tol=1e-4)

    def encode(self, value: float | str | None) -> list[float]:
        if self.categories:
            return [value == category for category in self.categories]
        # Where no real value comes near 0, as with a height, a negative one stands for unknown.
        if value is None or (float(value) < 0 and self.mean > FAR * self.std):
            return [0]
        return [max(-_FURTHEST, min((float(value) - self.mean) / self.std, _FURTHEST))]


def as_category(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
