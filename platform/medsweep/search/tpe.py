"""Optuna's TPE, which is told each trial's standing, so that it learns from pruned trials too."""

import warnings
from collections.abc import Iterator

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from medsweep.search.history import Evidence, History
from medsweep.space.axes import Axis, Choice
from medsweep.space.configs import Values
from medsweep.space.space import Space

_MOST_TRIALS, _MOST_EARLIER = 300, 100


class TPESearch:
    def __init__(self, space: Space, history: History, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space, self._history, self._seed = space, history, seed
        self._distributions = {str(number): _distribution(axis) for number, axis in enumerate(space.cube.axes)}
        self._known, self._trials = -1, list[optuna.trial.FrozenTrial]()

    def proposals(self, number: int) -> Iterator[Values]:
        history, cube, rng = self._history, self._space.cube, np.random.default_rng([self._seed, number, 1])
        if self._known != (known := history.known()):
            # Earlier sweeps fade out as this one's own trials come in.
            own = history.evidence(known).thinned(_MOST_TRIALS)
            room = (_MOST_EARLIER - len(own.configs)) // max(1, len(history.earlier))
            earlier = [evidence.thinned(room) for evidence in history.earlier if room > 1]
            self._known, self._trials = known, [trial for one in (*earlier, own) for trial in self._as_trials(one)]
        if len(self._trials) < 10:
            return
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)), multivariate=True, group=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(self._trials)
        for _ in range(3):
            places = study.ask(self._distributions).params
            yield self._space.draw_at(
                cube.on_grid(np.array([places[name] for name in self._distributions]), number), rng
            )

    def _as_trials(self, evidence: Evidence) -> Iterator[optuna.trial.FrozenTrial]:
        for config, standing in zip(evidence.configs, evidence.standings, strict=True):
            point = self._space.cube.point_of(config)
            places = {str(n): float(place) for n, place in enumerate(point.clip(0, 1)) if not np.isnan(place)}
            distributions = {name: self._distributions[name] for name in places}
            yield optuna.trial.create_trial(params=places, distributions=distributions, value=standing)


def _distribution(axis: Axis) -> BaseDistribution:
    if isinstance(axis, Choice):
        return CategoricalDistribution(axis.every_place().tolist())
    return FloatDistribution(0, 1)
