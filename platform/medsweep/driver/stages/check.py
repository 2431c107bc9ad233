"""Everything that can be known to be wrong before training, in one message."""

from collections.abc import Callable
from functools import partial

from medsweep import settings
from medsweep.errors import StorageError
from medsweep.plan.plan import Plan
from medsweep.space.configs import make_config
from medsweep.space.searchers import new_searcher
from medsweep.storage.layout import storage_probe
from medsweep_datasets import InputError

SAMPLED_CONFIGS = 32


def check(plan: Plan) -> None:
    checks: list[Callable[[], None]] = [plan.data.verify, partial(_check_space, plan), _check_storage]
    faults = []
    for one_check in checks:
        try:
            one_check()
        except (InputError, StorageError) as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))


def _check_space(plan: Plan) -> None:
    recipe = plan.recipe
    if swept_task := [name for name in recipe.task if name in plan.space.swept]:
        raise InputError(f"{', '.join(swept_task)} changes the problem, so it cannot be swept. Fix it with --set.")
    if plan.space.swept and not plan.budget.trials:
        raise InputError(f"A budget of 0 trials draws nothing, so {', '.join(plan.space.swept)} must be fixed.")
    for name in plan.objective.compared_at:
        if name in plan.space.swept:
            raise InputError(
                f"{plan.objective.name} cannot rank trials across values of {name}, which moves the score even with "
                f"no training. Fix it, as with --set {name}={getattr(recipe.config, name)}."
            )
    if plan.budget.exact_rows and not recipe.exact:
        raise InputError(f"{recipe.name} has no exact scores. Leave out --exact-rows.")
    new_searcher(plan.search, plan.space, plan.objective, plan.seed)
    configs = [plan.sample_config(number) for number in range(SAMPLED_CONFIGS)]
    if plan.budget.seeds and (paper := plan.paper_values):
        configs.append(make_config(recipe.config, paper))
    for config in configs:
        for check_config in filter(None, (recipe.check, plan.objective.check)):
            check_config(config, plan.data)
        if recipe.check_workers and plan.workers:
            recipe.check_workers(config, plan.workers)


def _check_storage() -> None:
    with storage_probe():
        settings.cache_bytes()
