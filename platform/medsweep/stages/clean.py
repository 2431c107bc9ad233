"""`medsweep clean`: frees a sweep's checkpoints. Its journal, scores and exported models stay.

It only deletes, and a sweep trains again whatever it needs and lacks, so it may be stopped at any point.
"""

from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state, require_no_unseen_driver
from medsweep.lease.holding import holding_lease
from medsweep.storage.layout import sweep_folder


def clean(name: str) -> tuple[int, list[str]]:
    """Returns the bytes freed, and the trials whose weights were kept."""
    require_no_unseen_driver(read_state(name))
    sweep = sweep_folder(name)
    with holding_lease(sweep):
        state, freed, kept = read_state(name), 0, []
        needed = _still_needed(state) | {trial.id for trial in state.trials.values() if trial.state == "running"}
        for trial in sweep.names("checkpoints"):
            if trial in needed:
                kept.append(trial)
            else:
                freed += sum(sweep.sizes(f"checkpoints/{trial}").values())
                sweep.delete(f"checkpoints/{trial}")
    return freed, kept


def _still_needed(state: SweepState) -> set[str]:
    """Completed trials that may yet be tested or measured, or a winner whose checkpoint is its only copy."""
    is_finished = state.ended and state.ended.state == "finished"
    winner = {state.chosen.model_trial} if state.chosen and not state.exported else set()
    if is_finished and "test" in state.results:
        return winner
    will_measure = not is_finished and state.started and state.started.exact_rows
    finalists = state.finalists(unconfirmed=len(state.trials) if will_measure else 1)
    return winner | {trial.id for seeds in finalists.values() for trial in seeds}
