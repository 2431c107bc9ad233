"""Which checkpoints a sweep keeps, as it runs and after `medsweep clean`. Its journal, scores and models all stay.

Cleaning only deletes, and a sweep trains again whatever it needs and lacks, so it may be stopped at any point.
"""

from collections.abc import Iterable

from medsweep.journal.lease import holding_lease
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.journal.status import read_state, require_no_unseen_driver
from medsweep.storage.checkpoints import latest_checkpoint, list_checkpoints
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder

SPARE_COMPLETED = 32  # beside one for each finalist: those that a continued sweep is most likely to want


def has_weights(sweep: Folder, trial: TrialRecord) -> bool:
    """Whether a completed trial's last checkpoint can be read."""
    return 0 < trial.checkpoint == latest_checkpoint(sweep, trial.id, trial.checkpoint)[0]


def drop_spent_checkpoints(sweep: Folder, trials: Iterable[TrialRecord]) -> None:
    """Keep only what the journal can still ask for. A worker may already have written a later one."""
    for trial in trials:
        if (not trial.is_live and not trial.checkpoint) or (trial.drawn.fold and trial.state == "completed"):
            sweep.delete(f"checkpoints/{trial.id}")
            continue
        earlier = [name for step, name in list_checkpoints(sweep, trial.id) if step < trial.checkpoint]
        for name in earlier if trial.state == "completed" else earlier[:-1]:
            sweep.delete(name)


class BestCompleted:
    """Keeps the weights of only the search's best completed trials, so that storage does not grow with the sweep."""

    def __init__(self, sweep: Folder, state: SweepState, finalists: int) -> None:
        self._sweep, self._ranking, self._most = sweep, Ranking(state), finalists + SPARE_COMPLETED
        self._kept: dict[str, TrialRecord] = {}

    def add(self, trials: Iterable[TrialRecord]) -> None:
        """`trials` are any that have changed."""
        for trial in trials:
            self._kept[trial.id] = trial
        ranked = sorted(filter(self._may_go, self._kept.values()), key=self._ranking.key, reverse=True)
        for trial in ranked[self._most :]:
            self._sweep.delete(f"checkpoints/{trial.id}")
        self._kept = {trial.id: trial for trial in ranked[: self._most]}

    @staticmethod
    def _may_go(trial: TrialRecord) -> bool:
        completions = sum(report.state == "completed" for report in trial.reports)  # again only if they were needed
        is_searched = trial.drawn.candidate is None and not trial.drawn.winner_of
        return is_searched and trial.state == "completed" and trial.is_ranked and completions == 1


def clean(name: str) -> tuple[int, list[str]]:
    """Returns the bytes freed, and the trials whose weights were kept."""
    require_no_unseen_driver(read_state(name))
    sweep = sweep_folder(name)
    with holding_lease(sweep):
        state, freed, kept = read_state(name), 0, []
        needed = _still_needed(state) | {trial.id for trial in state.trials.values() if trial.is_live}
        for trial in sweep.names("checkpoints"):
            if trial in needed:
                kept.append(trial)
            else:
                freed += sum(sweep.sizes(f"checkpoints/{trial}").values())
                sweep.delete(f"checkpoints/{trial}")
    return freed, kept


def _still_needed(state: SweepState) -> set[str]:
    """Completed trials that may yet be tested or measured, or a winner whose checkpoint is its only copy."""
    winner = {state.chosen.model_trial} if state.chosen and not state.exported else set()
    if state.is_finished and "test" in state.results:
        return winner
    will_measure = not state.is_finished and state.started and state.started.exact_rows
    finalists = Ranking(state).finalists(unconfirmed=len(state.trials) if will_measure else 1)
    return winner | {trial.id for seeds in finalists.values() for trial in seeds}
