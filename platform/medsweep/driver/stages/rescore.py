"""`--resume-anyway` on a sweep that an earlier release scored: its completed trials are scored by today's rules.

A sweep that has exported a model must keep that model's scores, so its trials go on in a new sweep.
"""

import time
from dataclasses import replace

from medsweep.console import say
from medsweep.driver.pool import Pool
from medsweep.journal.facts import Inherited, Reported, WeightsLost, finite_metrics
from medsweep.journal.retention import has_weights
from medsweep.journal.state import TrialRecord
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder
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


def inherit_trials(sweep: Folder, journal: Journal) -> None:
    """Copy the predecessor's trials and checkpoints, without their scores."""
    state, name = journal.state, journal.state.created.predecessor
    if name is None or state.has_inherited:
        return
    predecessor = read_state(name)
    say(f"Taking over the trials of {name}")
    for trial in predecessor.trials.values():
        if trial.id not in state.trials:
            for fact in (trial.drawn, *_unscored_reports(trial, sweep_folder(name).with_retries(), sweep)):
                journal.append(replace(fact, time=time.time()))
    if predecessor.out_of_time:
        journal.append(replace(predecessor.out_of_time, time=time.time()))
    journal.append(Inherited())


def _unscored_reports(trial: TrialRecord, source: Folder, target: Folder) -> list[Reported]:
    """Its reports without their scores. One that has weights to go on from ends with those, which are copied."""
    reports = [replace(report, metrics={}) for report in trial.reports]
    if trial.state in ("pruned", "diverged"):
        return reports
    step, weights = latest_checkpoint(source, trial.id, trial.checkpoint)
    if weights is not None:
        save_checkpoint(target, trial.id, step, weights, is_last=(trial.state, trial.step) == ("completed", step))
    kept = [report for report in reports if report.state != "failed" and report.step <= step]
    return kept + reports[-1:] * (trial.state == "failed")


def _score(context: WorkerContext, trial: TrialSpec) -> dict[str, float]:
    score = context.trained(trial).score("validation")
    save_score(context.sweep, trial.trial, "validation", score)
    return finite_metrics(score.metrics)
