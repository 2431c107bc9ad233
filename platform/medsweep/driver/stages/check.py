"""Everything that can be known to be wrong before training, in one message."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from medsweep import settings
from medsweep.errors import StorageError, StorageOutage
from medsweep.plan.plan import SAMPLED_CONFIGS, Plan
from medsweep.search.history import History
from medsweep.search.searchers import new_searcher
from medsweep.storage.probe import storage_probe
from medsweep_datasets import InputError
from medsweep_datasets.folds import fold_of


def check(plan: Plan) -> None:
    checks: list[Callable[[], None]] = [plan.data.verify, partial(_check_space, plan), _check_storage]
    faults = []
    for one_check in checks:
        try:
            one_check()
        except StorageOutage:  # no fault of the input, so a job may try again
            raise
        except (InputError, StorageError) as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    _check_folds(plan)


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
    if not isinstance(plan.search, str):
        new_searcher(plan.search, plan.space, plan.goal, History(), plan.draws_seed, plan.validated)
    plan.sample.config(SAMPLED_CONFIGS - 1)
    if plan.budget.seeds and (paper := plan.paper_values):
        plan.validated(paper)


def _check_folds(plan: Plan) -> None:
    count = plan.options.folds or 0
    for number in range(count):
        fold = fold_of(plan.data, number, count)
        try:
            replace(plan, data=fold).validated(plan.sample.config(0))
        except InputError as error:
            raise InputError(f"On one of {count} folds: {error} Fewer --folds may do.") from None


def _check_storage() -> None:
    with storage_probe():
        settings.cache_bytes()
