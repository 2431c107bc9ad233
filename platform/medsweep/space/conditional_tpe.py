"""TPE that draws a conditional setting only where it applies, and so learns nothing false of it elsewhere."""

import warnings
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from ray.tune.search.optuna import OptunaSearch

from medsweep.space.space import Space


class ConditionalTPE(OptunaSearch):
    def __init__(self, space: Space, seed: int) -> None:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            super().__init__(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True))
        self._conditional = space

    def convert_search_space(self, spec: dict[str, Any]) -> Any:  # type: ignore[override]
        """As a function of Optuna's trial, which is how it takes a space that varies."""
        distributions = super().convert_search_space(spec)

        def define(trial: optuna.Trial) -> None:
            drawn: dict[str, Any] = {}
            for path, distribution in distributions.items():
                if self._conditional.applies(path.partition("/")[0], drawn):
                    drawn[path] = _suggest(trial, path, distribution)

        return define

    def add_evaluated_point(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError("Tune cannot add a point to a space that varies.")


def _suggest(trial: optuna.Trial, path: str, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(path, distribution.choices)
    suggest: Any = trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
    return suggest(path, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
