from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from medsweep.driver.pool import Pool
from medsweep.journal.facts import Exported
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.report.card import card_heading
from medsweep.storage.folder import Folder
from medsweep.storage.layout import CARD_FILE, model_folder
from medsweep.storage.results import load_readout
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext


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
    spec = TrialSpec.of(trial, state.created.identity["rungs"])
    finish = pool.run_aside(export_on, spec, trial.score, state.data_seen[1:], state.pretrained)
    yield
    reproduced, needs, end_of_card = finish()
    card = card_heading(state, plan.data.manifest, needs) + end_of_card
    model_folder(sweep, trial.id).write(CARD_FILE, card.encode())  # whole, since a replaced driver may write it too
    journal.append(Exported(trial.id, reproduced))


def export_on(
    context: WorkerContext,
    trial: TrialSpec,
    advertised: float,
    earlier_data: Sequence[str] = (),
    pretrained: str | None = None,
) -> tuple[float, str, str]:
    from medsweep.export.model import export_model  # late, so that the driver does without MLflow's pyfunc

    assert context.recipe.inference
    trained, readout, manifest = context.trained(trial), context.recipe.readout, context.data.manifest
    fitted = load_readout(context.sweep, trial.trial)
    inference = readout.inference(trained, fitted) if readout and fitted else context.recipe.inference(trained)
    return export_model(
        inference,
        trial.config,
        manifest,
        context.sweep,
        trial.trial,
        context.objective.name,
        advertised,
        earlier_data,
        context.script,
        pretrained,
    )
