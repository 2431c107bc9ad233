"""A bound holds for a trial's end, and its metric may rise or fall on the way there."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median

from medsweep.search.history import on_ladder
from medsweep.space.goal import Goal

_GROWTH = 1.5  # in completed trials, between two estimates


class Forecast:
    """Judges a trial at a rung as if each bounded metric went on to change as much as the completed trials' did."""

    def __init__(self, goal: Goal) -> None:
        self._goal, self._completed = goal, 0
        self._curves: dict[str, dict[int, Mapping[str, float]]] = defaultdict(dict)
        self._changes: dict[tuple[int, str], list[float]] = defaultdict(list)  # from a rung to the end
        self._expected: dict[tuple[int, str], float] = {}

    def at_the_end(self, step: int, metrics: Mapping[str, float]) -> Mapping[str, float]:
        return {name: value + self._expected.get((step, name), 0) for name, value in metrics.items()}

    def add(self, trial: str, step: int, metrics: Mapping[str, float], is_completed: bool) -> bool:
        """Returns whether the forecasts have changed."""
        bounded = {bound.metric for bound in self._goal.bounds} & metrics.keys()
        if not bounded:
            return False
        if not is_completed:
            self._curves[trial][step] = metrics
            return False
        for rung, earlier in self._curves.pop(trial, {}).items():
            for name in bounded & earlier.keys():
                self._changes[rung, name].append(metrics[name] - earlier[name])
        self._completed += 1
        if is_due := on_ladder(self._completed, _GROWTH) == self._completed:
            self._expected = {key: median(changes) for key, changes in self._changes.items()}
        return is_due
