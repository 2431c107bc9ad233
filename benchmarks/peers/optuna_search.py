"""A search by Optuna's TPE and Hyperband. In a home that has an earlier one, it starts from that one's best trial."""

from functools import cache, partial
from typing import Any

import optuna
from optuna.trial import TrialState
from ray.tune.search.sample import Categorical, Float, LogUniform

from benchmarks.peers.optuna_sweep import storage, train_until_pruned
from benchmarks.peers.study import Study, plan_of, searching, sweep_of
from medsweep import PerChannel
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.space.configs import config_values, make_config


def suggest(trial: optuna.Trial, name: str, domain: Any) -> Any:
    if isinstance(domain, PerChannel):
        return [suggest(trial, f"{name}{number}", domain.domain) for number in range(trial.params[str(domain.count)])]
    if isinstance(domain, Float):
        return trial.suggest_float(name, domain.lower, domain.upper, log=isinstance(domain.sampler, LogUniform))
    if isinstance(domain, Categorical):
        stored = [str(choice) if isinstance(choice, tuple) else choice for choice in domain.categories]
        return domain.categories[stored.index(trial.suggest_categorical(name, stored))]
    return domain


@cache
def optuna_study(study: Study, process: int) -> optuna.Study:
    budget, seed = plan_of(study).budget, study.seed * study.processes + process
    return optuna.create_study(
        study_name=str(study.seed),
        storage=storage(),
        sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True),
        pruner=optuna.pruners.HyperbandPruner(budget.first_rung, budget.steps, REDUCTION_FACTOR),
        direction="maximize",
        load_if_exists=True,
    )


def search(study: Study, process: int) -> None:
    searched, config = optuna_study(study, process), plan_of(study).recipe.config
    earlier = [name for name in optuna.get_all_study_names(storage()) if name != searched.study_name]
    if earlier and not process:
        searched.enqueue_trial(optuna.load_study(study_name=earlier[0], storage=storage()).best_params)
    while sum(trial.state != TrialState.WAITING for trial in searched.get_trials(deepcopy=False)) < study.trials:
        trial = searched.ask()
        values = {name: suggest(trial, name, domain) for name, domain in sweep_of(study).space.items()}
        train_until_pruned(study, trial, searching(study, trial.number, config_values(make_config(config, values))))


def main() -> None:
    study = Study.from_arguments()
    with study.pool() as pool:
        list(pool.map(partial(search, study), range(study.processes)))


if __name__ == "__main__":
    main()
