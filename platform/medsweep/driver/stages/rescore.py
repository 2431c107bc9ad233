"""`--resume-anyway` on a sweep that an earlier release scored: its completed trials are scored by today's rules.

A sweep that has exported a model must keep that model's scores, so its trials go on in a new sweep.
"""

from dataclasses import replace

from medsweep.console import say
from medsweep.driver.pool import Pool
from medsweep.journal.facts import Reported, WeightsLost, finite_metrics
from medsweep.journal.retention import has_weights
from medsweep.journal.writer import Journal
from medsweep.storage.folder import Folder
from medsweep.storage.results import delete_score, save_score
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext


def rescore_trials(sweep: Folder, journal: Journal, pool: Pool) -> None:
    """Running trials go on. Pruned ones have no weights to score, so they keep their verdicts and rank no more."""
    state = journal.state
    if outdated := [trial for trial in state.trials.values() if trial.state == "completed" and not trial.is_ranked]:
        say(f"Scoring the completed trials again by this release's rules: {len(outdated)}")
    for trial in outdated:
        delete_score(sweep, trial.id, "test")
        if not has_weights(sweep, trial):
            journal.append(WeightsLost(trial.id))
            continue
        metrics = pool.run(_score, TrialSpec.of(trial, state.created.identity["rungs"]))
        report = Reported(trial.id, trial.step, "completed", metrics=metrics, hardware=trial.reports[-1].hardware)
        if state.objective not in metrics:
            report = replace(report, state="diverged", error=f"{state.objective} is not finite at step {trial.step}")
        journal.append(report)


def _score(context: WorkerContext, trial: TrialSpec) -> dict[str, float]:
    score = context.trained(trial).score("validation")
    save_score(context.sweep, trial.trial, "validation", score)
    return finite_metrics(score.metrics)
