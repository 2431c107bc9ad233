"""The ICU sweep on Optuna's successive halving, in long-lived processes that share a journal file."""

from contextlib import closing
from functools import cache, partial

import optuna
from optuna.storages.journal import JournalFileBackend

from benchmarks.peers.study import NAME, Study, conclude, plan_of, searching, train, train_to_the_end
from medsweep import settings
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.workers.messages import TrialSpec


def storage() -> optuna.storages.JournalStorage:
    return optuna.storages.JournalStorage(JournalFileBackend(str(settings.home() / "optuna.log")))


@cache
def optuna_study(study: Study) -> optuna.Study:
    return optuna.create_study(
        study_name=NAME,
        storage=storage(),
        pruner=optuna.pruners.SuccessiveHalvingPruner(plan_of(study).budget.first_rung, REDUCTION_FACTOR),
        direction="maximize",
        load_if_exists=True,
    )


def run_trial(study: Study, number: int) -> tuple[int, float]:
    return train_until_pruned(study, optuna_study(study).ask(), searching(study, number))


def train_until_pruned(study: Study, trial: optuna.Trial, spec: TrialSpec) -> tuple[int, float]:
    """Gives the last step and score."""
    with closing(train(study, spec)) as stops:
        for step, score in stops:
            trial.report(score, step)
            if step < plan_of(study).budget.steps and trial.should_prune():
                trial.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                return step, score
    trial.study.tell(trial, score)
    return step, score


def main() -> None:
    study = Study.from_arguments()
    with study.pool() as pool:
        reached = dict(enumerate(pool.map(partial(run_trial, study), range(study.trials))))
        conclude(study, reached, partial(pool.map, partial(train_to_the_end, study)))


if __name__ == "__main__":
    main()
