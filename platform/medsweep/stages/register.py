from medsweep.journal.facts import Exported
from medsweep.journal.writer import Journal
from medsweep.registry.card import card_heading
from medsweep.registry.export import export_model
from medsweep.registry.versions import register_version
from medsweep.storage.folder import Folder
from medsweep.storage.layout import model_folder
from medsweep.tracking.mirror import Mirror
from medsweep.workers.messages import Assignment
from medsweep.workers.pool import Pool


def register(sweep: Folder, journal: Journal, pool: Pool, mirror: Mirror) -> None:
    state = journal.state
    assert state.chosen
    trial = state.trials[state.chosen.model_trial]
    if not state.exported:
        assignment = Assignment.of(trial, state.created.identity["rungs"])
        reproduced = pool.run(export_model, assignment, state.model_score("validation"), card_heading(state))
        journal.append(Exported(trial.id, reproduced))
    if not state.registered:
        journal.wait_until_stored()
        with mirror.caught_up() as client:
            journal.append(register_version(client, state, model_folder(sweep, trial.id)))
