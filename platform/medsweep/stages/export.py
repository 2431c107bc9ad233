from collections.abc import Iterator
from contextlib import contextmanager

from medsweep.journal.facts import Exported
from medsweep.journal.writer import Journal
from medsweep.plan import Plan
from medsweep.registry.card import CARD_FILE, card_heading
from medsweep.storage.folder import Folder
from medsweep.storage.layout import model_folder
from medsweep.workers.actor import Workbench
from medsweep.workers.messages import Assignment
from medsweep.workers.pool import Pool


@contextmanager
def exporting(plan: Plan, sweep: Folder, journal: Journal, pool: Pool) -> Iterator[None]:
    """Into the storage, so that the model outlasts an outage of MLflow.

    A spare worker exports while the block evaluates the winner. The card's heading then gets those results.
    """
    state = journal.state
    assert state.chosen
    if state.exported or not (plan.test and plan.recipe.inference):
        yield
        return
    trial = state.trials[state.chosen.model_trial]
    finish = pool.run_aside(_export, Assignment.of(trial, state.created.identity["rungs"]), trial.score)
    yield
    (reproduced, needs), model = finish(), model_folder(sweep, trial.id)
    heading = card_heading(state, plan.data.manifest.settings.get("credit"), needs)
    model.write(CARD_FILE, heading.encode() + model.read(CARD_FILE))
    journal.append(Exported(trial.id, reproduced))


def _export(bench: Workbench, trial: Assignment, advertised: float) -> tuple[float, str]:
    from medsweep.registry.export import export_model  # late, so that the driver does without MLflow's pyfunc

    return export_model(bench, trial, advertised)
