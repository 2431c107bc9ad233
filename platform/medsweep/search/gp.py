"""Bayesian optimisation of the trials' standings, by an upper confidence bound.

Its constants were chosen on the tuning tasks of `benchmarks.curves`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medsweep.search.history import Evidence, History, on_ladder
from medsweep.search.searchers import Validate
from medsweep.space.configs import Values
from medsweep.space.description import describe
from medsweep.space.space import Space
from medsweep_datasets import InputError

if TYPE_CHECKING:  # scikit-learn takes a second to import, and the first trials are drawn without it
    from sklearn.gaussian_process.kernels import Kernel
    from sklearn.tree import DecisionTreeClassifier

    from medsweep.search.surrogate import Surrogate

_FEWEST_RESULTS = 6  # before which it draws at random
# Most standings come from the first rung. A search that trusted them more would fill up with fast starters.
_OPTIMISM = 4.0  # in deviations
_LUCK = 0.5  # also in deviations: what sets apart the draws of one fit
_CANDIDATES = 500  # near the best trials, and as many again from anywhere
_PARENTS, _STEP, _MARGIN = 5, 0.25, 0.02
_MOST_TRIALS, _MOST_FOR_THE_KERNEL = 200, 80
_KERNEL_GROWTH, _LAST_KERNEL_FIT = 1.6, 400  # in results
_TRIED_FOR_VALIDITY = 200


class _Candidates(NamedTuple):
    points: np.ndarray
    means: np.ndarray
    deviations: np.ndarray


class GPSearch:
    """A fit scores one set of candidates, which serves every draw until more results are known."""

    def __init__(self, space: Space, history: History, seed: int, validate: Validate) -> None:
        self._space, self._cube, self._history, self._seed = space, space.cube, history, seed
        self._points: dict[int, np.ndarray] = {}  # by the id of a config, which the history keeps alive
        self._validity = _validity_of(space, validate, np.random.default_rng([seed, 0, 3]))
        self._kernel, self._surrogate = lru_cache(1)(self._fit_kernel), lru_cache(1)(self._fit)
        self._candidates = lru_cache(1)(self._score)

    def proposals(self, number: int) -> Iterator[Values]:
        known, rng = self._history.known(), np.random.default_rng([self._seed, number, 1])
        # Only trials from elsewhere can show that an earlier sweep misleads.
        if known >= _FEWEST_RESULTS or (self._history.earlier and number % 2):
            points, means, deviations = self._candidates(known, number if self._cube.grid else 0)
            bounds = means + deviations * (_OPTIMISM + _LUCK * rng.standard_normal(len(points)))
            yield from (self._space.draw_at(points[best], rng) for best in np.argsort(-bounds))

    @cached_property
    def _earlier(self) -> list[Surrogate]:
        return [self._surrogate_of(sweep, self._kernel_of(sweep)) for sweep in self._history.earlier]

    def _fit_kernel(self, results: int) -> Kernel:
        return self._kernel_of(self._history.evidence(results))

    def _fit(self, results: int) -> tuple[Surrogate, np.ndarray]:
        """With the points of the best trials, of this sweep and of the earlier ones."""
        evidence = self._history.evidence(results)
        kernel = self._kernel(on_ladder(min(results, _LAST_KERNEL_FIT), _KERNEL_GROWTH))
        best = [config for sweep in (evidence, *self._history.earlier) for config in sweep.configs[:_PARENTS]]
        return self._surrogate_of(evidence, kernel, self._earlier), self._located(best)

    def _score(self, results: int, cell: int) -> _Candidates:
        (surrogate, parents), rng = self._surrogate(results), np.random.default_rng([self._seed, results, 2])
        shape = (_CANDIDATES, len(self._cube.axes))
        steps = _STEP * rng.uniform(0.3, 1.7, (_CANDIDATES, 1)) * rng.standard_normal(shape)
        near = parents[rng.integers(len(parents), size=_CANDIDATES)] + steps
        jumps = np.isnan(near) | (rng.random(shape) < 0.5 / shape[1])  # a choice's options have no neighbours
        points = np.vstack([np.where(jumps, rng.random(shape), near), rng.random(shape)])
        margins = _MARGIN * rng.random(points.shape)  # an end itself, such as a dropout of 1, may not train
        points = self._cube.on_grid(points.clip(margins, 1 - margins), cell)
        features = self._cube.features(points)
        if self._validity and (is_likely := self._validity.predict(features)).any():
            points, features = points[is_likely], features[is_likely]
        return _Candidates(points, *surrogate.predict(features))

    def _kernel_of(self, evidence: Evidence) -> Kernel:
        from medsweep.search.surrogate import fitted_kernel

        return fitted_kernel(*self._arrays(evidence, _MOST_FOR_THE_KERNEL))

    def _surrogate_of(self, evidence: Evidence, kernel: Kernel, earlier: Sequence[Surrogate] = ()) -> Surrogate:
        from medsweep.search.surrogate import Surrogate

        return Surrogate(*self._arrays(evidence, _MOST_TRIALS), kernel, earlier)

    def _arrays(self, evidence: Evidence, most: int) -> tuple[np.ndarray, np.ndarray]:
        kept = evidence.thinned(most)
        return self._cube.features(self._located(list(kept.configs))), np.array(kept.standings)

    def _located(self, configs: list[Values]) -> np.ndarray:
        for config in configs:
            if id(config) not in self._points:
                self._points[id(config)] = self._cube.point_of(config)
        return np.reshape([self._points[id(config)] for config in configs], (-1, len(self._cube.axes)))


def _validity_of(space: Space, validate: Validate, rng: np.random.Generator) -> DecisionTreeClassifier | None:
    """None if all seems valid. Where nothing is, no trial lowers the deviation, so the search would stay there."""

    def is_valid(point: np.ndarray) -> bool:
        try:
            validate(describe(space.values(space.draw_at(point, rng))))
        except InputError:
            return False
        return True

    points = rng.random((_TRIED_FOR_VALIDITY, len(space.cube.axes)))
    if all(are_valid := [*map(is_valid, points)]):
        return None
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(random_state=0).fit(space.cube.features(points), are_valid)
