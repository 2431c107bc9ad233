"""The recipe's own pictures of each finalist."""

from medsweep.journal.facts import Pictured
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.journal.writer import Journal
from medsweep.plan import Plan
from medsweep.storage.figures import save_figures
from medsweep.workers.actor import Workbench
from medsweep.workers.messages import Assignment
from medsweep.workers.pool import Pool


def draw_finalists(plan: Plan, journal: Journal, pool: Pool) -> None:
    for trial in trials_to_draw(plan, journal.state):
        pool.run(_draw, Assignment.of(trial, plan.budget.rungs))
        journal.append(Pictured(trial.id))


def trials_to_draw(plan: Plan, state: SweepState) -> list[TrialRecord]:
    finalists = state.finalists(plan.budget.finalists).values() if plan.recipe.figures else []
    return [trial for seeds in finalists for trial in seeds if not trial.is_pictured]


def _draw(bench: Workbench, trial: Assignment) -> None:
    assert bench.recipe.figures
    save_figures(bench.sweep, trial.trial, bench.recipe.figures(bench.trained(trial)))
