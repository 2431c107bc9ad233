"""Weights that a later stage needs, and that were cleaned away or damaged, train again from the same seed.

A GPU need not give the same weights twice. So such a trial is scored again, unless it has been exported: a
registered model keeps the scores of its own weights.
"""

from collections.abc import Iterator

from medsweep.driver.stages.figures import trials_without_figures
from medsweep.driver.stages.measure import trials_to_measure
from medsweep.journal.facts import PAPER
from medsweep.journal.retention import has_weights
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.plan.plan import Plan
from medsweep.storage.folder import Folder
from medsweep.storage.results import delete_readouts, delete_score, load_readout, load_score, save_score


def trials_to_retrain(plan: Plan, sweep: Folder, state: SweepState) -> list[TrialRecord]:
    needed = {trial.id: trial for trial in _needing_weights(plan, sweep, state)}
    return [trial for trial in needed.values() if not has_weights(sweep, trial)]


def set_scores_aside(sweep: Folder, trial: TrialRecord) -> None:
    """Before a trial trains again, which replaces its validation score."""
    if not trial.is_exported:
        delete_score(sweep, trial.id, "test")
        delete_readouts(sweep, trial.id)
    elif score := load_score(sweep, trial.id, "validation"):
        save_score(sweep, _aside(trial), "validation", score)


def put_exported_scores_back(sweep: Folder, state: SweepState) -> None:
    """After training, in this run or in one that was killed."""
    for trial in state.trials.values():
        if trial.is_exported and (score := load_score(sweep, _aside(trial), "validation")):
            save_score(sweep, trial.id, "validation", score)
            delete_score(sweep, _aside(trial), "validation")


def _needing_weights(plan: Plan, sweep: Folder, state: SweepState) -> Iterator[TrialRecord]:
    assert state.chosen
    paper = [trial for trial in state.confirmations.get(PAPER, []) if trial.state == "completed"]
    in_results = [*(state.trials[trial] for trial in state.chosen.trials), *paper]
    model = state.trials[state.chosen.model_trial]
    for split in ("validation", "test") if plan.test else ("validation",):
        if not state.latest.is_current(split):
            yield from (trial for trial in in_results if load_score(sweep, trial.id, split) is None)
            if plan.recipe.readout and _lacks_readout(sweep, model, split):
                yield model
    if plan.test and not state.exported:
        yield model
    yield from trials_without_figures(plan, state)
    yield from trials_to_measure(plan, state)


def _lacks_readout(sweep: Folder, trial: TrialRecord, split: str) -> bool:
    has_heads = not trial.is_exported or load_readout(sweep, trial.id) is not None
    return has_heads and load_readout(sweep, f"{trial.id}-{split}") is None


def _aside(trial: TrialRecord) -> str:
    return f"{trial.id}-exported"
