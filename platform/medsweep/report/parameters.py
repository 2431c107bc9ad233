"""Each swept setting as one number or label for each trial, and the trials' order of merit."""

from dataclasses import dataclass
from statistics import median
from typing import Any

import pandas as pd

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.report.rows import setting
from medsweep.space.conditions import conditions_of

Standings = list[tuple[TrialRecord, float]]  # from 0 for the worst to 1 for the best


@dataclass(frozen=True)
class Parameter:
    name: str
    entry: Any  # as the space describes it, less any conditions
    conditions: dict[str, list[Any]]

    @property
    def is_per_channel(self) -> bool:
        return isinstance(self.entry, dict) and self.entry.get("type") == "PerChannel"

    @property
    def label(self) -> str:
        return f"{self.name} (median)" if self.is_per_channel else self.name

    @property
    def domain(self) -> dict[str, Any]:
        return self.entry["domain"] if self.is_per_channel else self.entry if isinstance(self.entry, dict) else {}

    @property
    def options(self) -> list[Any]:
        return self.domain.get("categories") or self.domain.get("grid_search") or []

    @property
    def is_log(self) -> bool:
        return "LogUniform" in str(self.domain.get("sampler"))

    def applies_to(self, trial: TrialRecord) -> bool:
        return self.name in trial.settings

    def among(self, ranked: Standings) -> Standings:
        return [(trial, standing) for trial, standing in ranked if self.applies_to(trial)]

    def described(self, domain: dict[str, Any]) -> Any:
        """Its entry in a space, with this domain."""
        entry = {**self.entry, "domain": domain} if self.is_per_channel else domain or self.entry
        return {"type": "When", "entry": entry, "conditions": self.conditions} if self.conditions else entry

    def value(self, trial: TrialRecord) -> float | str:
        value = trial.drawn.config.get(self.name)
        if isinstance(value, list) and (self.is_per_channel or len(set(map(str, value))) == 1) and _are_numbers(value):
            return median(value)
        return value if _are_numbers([value]) else setting(value)  # type: ignore[return-value]

    def column(self, ranked: Standings) -> pd.Series:
        """Numbers along a range, or else ordered categories, for the trials that it applies to."""
        values = [self.value(trial) for trial, _ in self.among(ranked)]
        if _are_numbers(values) and not self.options:
            return pd.Series(values, dtype=float)
        order = sorted(set(values), key=lambda value: (isinstance(value, str), value))
        return pd.Series(pd.Categorical(values, order))


def parameters_of(state: SweepState) -> list[Parameter]:
    parameters = []
    for name in state.created.swept:
        conditions = conditions_of(entry := state.created.identity["space"][name])
        parameters.append(Parameter(name, entry["entry"] if conditions else entry, conditions))
    return parameters


def standings(state: SweepState) -> Standings:
    """The search trials, best first. Diverged ones share the last place."""
    ranking = Ranking(state)
    trials = [*ranking.leaders(), *(trial for trial in state.search_trials if trial.state == "diverged")]
    ranks = pd.Series([*map(ranking.key, trials)], dtype=object).rank()
    return [(trial, (rank - 1) / max(1, len(trials) - 1)) for trial, rank in zip(trials, ranks, strict=True)]


def _are_numbers(values: list[Any]) -> bool:
    return bool(values) and all(type(value) in (int, float) for value in values)
