"""`--resume-anyway` across new scoring rules: a new sweep takes the old one's trials, without their scores."""

import time
from dataclasses import replace

from medsweep.display.console import say
from medsweep.journal.facts import Inherited, Reported, finite_metrics
from medsweep.journal.state import TrialRecord
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder
from medsweep.storage.scores import save_score
from medsweep.workers.actor import Workbench
from medsweep.workers.messages import Assignment
from medsweep.workers.pool import Pool


def inherit_trials(sweep: Folder, journal: Journal, pool: Pool) -> None:
    """Completed trials are scored again and running ones go on. Pruned ones have no weights, so they stay unscored."""
    state, name = journal.state, journal.state.created.predecessor
    if name is None or state.has_inherited:
        return
    predecessor = read_state(name)
    say(f"Taking over the trials of {name}, and scoring the completed ones again")
    for trial in predecessor.trials.values():
        if trial.id in state.trials:
            continue
        reports = _unscored_reports(trial, sweep_folder(name).patient(), sweep)
        if reports and reports[-1].state == "completed":
            metrics = pool.run(_score, Assignment.of(trial, state.created.identity["rungs"]))
            reports[-1] = _scored(reports[-1], metrics, state.objective)
        for fact in (trial.drawn, *reports):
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
    sound = [report for report in reports if report.state != "failed" and report.step <= step]
    return sound + reports[-1:] * (trial.state == "failed")


def _score(bench: Workbench, trial: Assignment) -> dict[str, float]:
    score = bench.trained(trial).score("validation")
    save_score(bench.sweep, trial.trial, "validation", score)
    return finite_metrics(score.metrics)


def _scored(report: Reported, metrics: dict[str, float], objective: str) -> Reported:
    if objective in metrics:
        return replace(report, metrics=metrics)
    return replace(report, state="diverged", error=f"{objective} is not finite at step {report.step}")
