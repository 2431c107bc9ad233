"""What makes one score better than another: the objective, and any bounds of `--require`."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from medsweep_datasets import InputError

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BELOW_ANY_SCORE = -1000.0  # asinh of the least float is -710


@dataclass(frozen=True)
class Bound:
    metric: str
    comparison: str
    limit: float

    @classmethod
    def of(cls, text: str) -> "Bound":
        found = re.fullmatch(r"\s*(.*\S)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", str(text))
        if not found:
            raise InputError(
                f"--require takes a bound such as 'auroc>=0.84', not {text!r}. Quote it, or a shell takes > for a file."
            )
        return cls(found[1], found[2], float(found[3]))

    def __str__(self) -> str:
        return f"{self.metric}{self.comparison}{self.limit!r}"

    @property
    def sign(self) -> int:
        """1 if more of its metric is better, and else -1."""
        return 1 if ">" in self.comparison else -1

    def is_met(self, metrics: Mapping[str, float]) -> bool:
        return self.metric in metrics and _COMPARISONS[self.comparison](metrics[self.metric], self.limit)

    def shortfall(self, metrics: Mapping[str, float]) -> float:
        """As a share of the limit, so that several bounds add up."""
        if self.metric not in metrics:
            return 1e100
        return max(0, self.sign * (self.limit - metrics[self.metric])) / (abs(self.limit) or 1)


@dataclass(frozen=True)
class Goal:
    objective: str
    direction: str
    bounds: Sequence[Bound] = ()

    @property
    def sign(self) -> int:
        return 1 if self.direction == "max" else -1

    def is_met(self, metrics: Mapping[str, float]) -> bool:
        return all(bound.is_met(metrics) for bound in self.bounds)

    def merit(self, metrics: Mapping[str, float]) -> float:
        """Higher is better. Scores that miss a bound come after all that meet them, the nearest miss first."""
        score = self.sign * metrics[self.objective]
        if not self.bounds:
            return score
        if self.is_met(metrics):
            return math.asinh(score)
        return _BELOW_ANY_SCORE - math.asinh(sum(bound.shortfall(metrics) for bound in self.bounds))
