"""What searchers learn from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from medsweep.space.configs import Values

_STALEST = 0.04  # a model may lack this share of the results, so that fitting does not grow with a sweep


@dataclass(frozen=True)
class Result:
    """A trial's score at a rung, or its end without one."""

    trial: str
    step: int
    merit: float = -math.inf
    metrics: Mapping[str, float] = field(default_factory=dict)
    is_last: bool = True  # its trial has ended
    is_pruned: bool = False
    is_within: bool = True  # the bounds. If not, the rung that it reached counts for nothing.


@dataclass(frozen=True)
class Evidence:
    """Configurations, best first, each with its standing among its own sweep's: a normal score, higher for better."""

    configs: Sequence[Values]
    standings: Sequence[float]

    def thinned(self, most: int) -> "Evidence":
        """The best half of `most`, and evenly spaced others."""
        if len(self.configs) <= most:
            return self
        kept = [*range(most // 2), *np.linspace(most // 2, len(self.configs) - 1, most - most // 2).astype(int)]
        return Evidence([self.configs[n] for n in kept], [self.standings[n] for n in kept])


@dataclass(frozen=True)
class Suggestion:
    """What a Tune searcher gave for a trial, after so many that were turned down."""

    trial: str
    draw: Values | None  # None if the trial's configuration came from elsewhere
    rejected: int = 0


class History:
    """A search so far. It only grows, and a draw depends on nothing else, so resuming needs no searcher's state."""

    def __init__(self, earlier: Sequence[Evidence] = ()) -> None:
        self.earlier = earlier  # of other sweeps
        self.configs: dict[str, Values] = {}
        self.results: list[Result] = []
        self.events: list[Suggestion | Result] = []

    def add_draw(self, config: Values, suggestion: Suggestion) -> None:
        self.configs[suggestion.trial] = config
        self.events.append(suggestion)

    def add_result(self, result: Result) -> None:
        self.results.append(result)
        self.events.append(result)

    def known(self) -> int:
        """How many results a model should be fitted on now."""
        return on_ladder(len(self.results), 1 + _STALEST)

    def evidence(self, results: int) -> Evidence:
        """Of the first so many results."""
        return evidence_of(self.configs, self.results[:results])


def evidence_of(configs: Mapping[str, Values], results: Sequence[Result]) -> Evidence:
    """Trials stand in order of the rung that they reached and then of their merit at it, so pruned ones count too."""
    from scipy.special import ndtri

    keys = {r.trial: (r.step if math.isfinite(r.merit) and r.is_within else 0, r.merit) for r in results}
    order = sorted(keys, key=keys.__getitem__, reverse=True)
    places: dict[tuple[int, float], list[int]] = {}
    for place, trial in enumerate(order):
        places.setdefault(keys[trial], []).append(place)
    middles = np.array([(places[keys[trial]][0] + places[keys[trial]][-1]) / 2 for trial in order])
    return Evidence([configs[trial] for trial in order], ndtri(1 - (middles + 0.5) / max(1, len(order))).tolist())


def on_ladder(count: int, growth: float) -> int:
    """The largest number up to `count` in a series that grows by this factor, or by 1 where that is more."""
    rung = 0
    while (following := max(rung + 1, int(rung * growth))) <= count:
        rung = following
    return rung
