"""Where configurations come from. All three kinds are Tune searchers."""

import copy
from typing import Any

from ray.tune.search import Searcher

from medsweep.space.space import Space
from medsweep_datasets import InputError
from medsweep_models import Objective


class _RandomSearch(Searcher):
    """Tune's own random search has no `suggest`, so this gives its variant generator one."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__()
        self._space, self._seed, self._drawn = space, seed, 0

    def suggest(self, trial_id: str) -> dict[str, Any]:
        self._drawn += 1
        return self._space.random_draw(self._seed, self._drawn - 1)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass


def new_searcher(search: str | Searcher, space: Space, objective: Objective, seed: int) -> Searcher:
    if search == "random" or not space.swept:
        return _RandomSearch(space, seed)
    if search == "tpe":
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        from medsweep.space.conditional_tpe import ConditionalTPE

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        searcher: Searcher = ConditionalTPE(space, seed) if space.conditional else OptunaSearch(seed=seed)
    elif isinstance(search, Searcher):
        searcher = copy.deepcopy(search)
    else:
        raise InputError(f"The search is random, tpe or a Ray Tune Searcher, not {search!r}.")

    domains = {name: domain for name, domain in space.for_tune().items() if name in space.swept}
    try:
        accepted = searcher.set_search_properties(objective.name, objective.direction, domains)
    except (ValueError, TypeError) as error:
        raise InputError(f"{searcher_name(search)} cannot search this space: {error}") from None
    if not accepted:
        raise InputError(f"Make {searcher_name(search)} without a space of its own: the sweep gives it one.")
    return searcher


def searcher_name(search: str | Searcher) -> str:
    return search if isinstance(search, str) else type(search).__qualname__
