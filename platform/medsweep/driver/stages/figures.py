"""The recipe's own pictures of each finalist."""

from medsweep.driver.pool import Pool
from medsweep.journal.facts import FiguresStored
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.storage.results import save_figures
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext


def store_figures(plan: Plan, journal: Journal, pool: Pool) -> None:
    for trial in trials_without_figures(plan, journal.state):
        pool.run(_draw, TrialSpec.of(trial, plan.budget.rungs))
        journal.append(FiguresStored(trial.id))


def trials_without_figures(plan: Plan, state: SweepState) -> list[TrialRecord]:
    finalists = Ranking(state).finalists(plan.budget.finalists).values() if plan.recipe.figures else []
    return [trial for seeds in finalists for trial in seeds if not trial.has_figures]


def _draw(context: WorkerContext, trial: TrialSpec) -> None:
    assert context.recipe.figures
    save_figures(context.sweep, trial.trial, context.recipe.figures(context.trained(trial)))
