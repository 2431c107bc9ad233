import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from medsweep_datasets import InputError

REDUCTION_FACTOR = 3

_FEWEST_EXACT_ROWS = 50
_RANGES = {
    "trials": (0, 1_000_000),
    "steps": (1, 1_000_000_000),
    "first_rung": (1, 1_000_000_000),
    "finalists": (1, 1_000),
    "seeds": (0, 1_000),
    "exact_rows": (0, 1_000_000),
}


@dataclass(frozen=True)
class Budget:
    """How much a sweep trains.

    trials: configurations to draw. With 0, the space must hold one, which is only confirmed.
    steps: the longest trial's steps.
    first_rung: the step at which ASHA first judges trials. Each later rung is three times as far.
    finalists: the best configurations, which are trained again.
    seeds: the fresh seeds for each finalist; 0 skips confirmation.
    settings: entries that replace the space's, such as a smaller network. `--set` replaces these in turn.
    exact_rows: the rows for the finalists' exact scores, where the recipe has them; 0 skips those.
    """

    trials: int
    steps: int
    first_rung: int
    finalists: int = 1
    seeds: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    exact_rows: int = 0
    kept_rungs: tuple[int, ...] = field(default=(), repr=False, kw_only=True)  # of a sweep that this one continues

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not isinstance(value := getattr(self, name), int) or not low <= value <= high:
                raise InputError(f"A budget's {name} must be a whole number from {low} to {high:,}, not {value}.")
        if not (self.trials or self.seeds):
            raise InputError("A budget's trials and seeds cannot both be 0.")
        if 0 < self.exact_rows < _FEWEST_EXACT_ROWS:
            raise InputError(f"Exact scores need {_FEWEST_EXACT_ROWS} rows or more, not {self.exact_rows}.")

    @property
    def rungs(self) -> list[int]:
        """The steps at which a trial is scored. The last is its end."""
        *rungs, rung = self.kept_rungs or (self.first_rung,)
        while rung < self.steps:
            rungs.append(rung)
            rung *= REDUCTION_FACTOR
        return [*rungs, self.steps]

    def overridden(self, **given: Any) -> "Budget":
        """Another length moves the first rung in proportion, so that ASHA prunes as often."""
        budget = replace(self, **{name: value for name, value in given.items() if value is not None})
        return replace(budget, first_rung=math.ceil(self.first_rung * budget.steps / self.steps))
