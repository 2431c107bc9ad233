"""`medsweep clean`: frees a sweep's checkpoints. Its journal, scores and exported model stay."""

from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.lease.holding import holding_lease
from medsweep.storage.layout import sweep_folder


def clean(name: str) -> tuple[int, list[str]]:
    """Returns the bytes freed, and the trials whose weights were kept."""
    read_state(name)  # a wrong name must not leave a lease behind
    sweep = sweep_folder(name)
    with holding_lease(sweep):
        needed, freed, kept = _still_needed(read_state(name)), 0, []
        for trial in sweep.names("checkpoints"):
            if trial in needed:
                kept.append(trial)
            else:
                freed += sum(sweep.sizes(f"checkpoints/{trial}").values())
                sweep.delete(f"checkpoints/{trial}")
    return freed, kept


def _still_needed(state: SweepState) -> set[str]:
    """Completed trials that may yet be tested, or a winner whose checkpoint is its only copy."""
    if state.exported:
        return set()
    if state.chosen and "test" in state.results:
        return {state.chosen.model_trial}
    finalists = [trial for seeds in state.confirmations.values() for trial in seeds] or state.leaders()[:1]
    return {trial.id for trial in finalists if trial.state == "completed"}
