"""A sweep that goes on from another takes over its trials: to score them by today's rules, or to train them longer."""

import math
import time
from dataclasses import replace

from medsweep.console import say
from medsweep.journal.facts import Inherited, Reported
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.storage.checkpoints import copy_checkpoint, latest_checkpoint
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder


def inherit_trials(sweep: Folder, journal: Journal, finalists: int) -> None:
    state, name = journal.state, journal.state.created.predecessor
    if name is None or state.has_inherited:
        return
    predecessor, source, is_longer = read_state(name), sweep_folder(name).with_retries(), state.created.is_continuation
    say(f"Taking over the trials of {name}")
    best = _best_completed(predecessor, finalists)
    for trial in predecessor.search_trials if is_longer else predecessor.trials.values():
        if trial.id not in state.trials:
            reports = _continued(trial, trial.id in best, name, sweep) if is_longer else _unscored(trial, source, sweep)
            has_won = is_longer and predecessor.chosen and predecessor.chosen.candidate == trial.id
            drawn = replace(trial.drawn, winner_of=name) if has_won else trial.drawn
            journal.append(*(replace(fact, time=time.time()) for fact in (drawn, *reports)))
    if predecessor.out_of_time and not is_longer:
        journal.append(replace(predecessor.out_of_time, time=time.time()))
    journal.append(Inherited())


def _best_completed(state: SweepState, finalists: int) -> set[str]:
    """Those that would pass one more rung, and the winner."""
    completed = [trial for trial in Ranking(state).leaders() if trial.state == "completed"]
    best = completed[: max(finalists, math.ceil(len(completed) / REDUCTION_FACTOR))]
    winners = [state.chosen.candidate] if state.chosen else []  # which may have been pruned, and confirmed all the same
    return {*winners, *(trial.id for trial in best), *(trial.id for trial in completed if trial.drawn.winner_of)}


def _continued(trial: TrialRecord, goes_on: bool, name: str, target: Folder) -> list[Reported]:
    """Its end becomes a rung. If it has no weights, it trains to there again."""
    if goes_on:
        copy_checkpoint(sweep_folder(name), trial.id, trial.checkpoint, target, trial.id)
    at_each_step = {report.step: report for report in reversed(trial.reports) if report.state != "failed"}
    reports = [replace(at_each_step[step], state="running") for step in sorted(at_each_step)]
    if trial.state == "failed":
        reports.append(trial.reports[-1])
    elif not goes_on:
        reports[-1] = replace(reports[-1], state="diverged" if trial.state == "diverged" else "pruned")
    return [replace(report, reused_from=report.reused_from or name) for report in reports]


def _unscored(trial: TrialRecord, source: Folder, target: Folder) -> list[Reported]:
    """Its reports without their scores. One that has weights to go on from ends with those, which are copied."""
    reports = [replace(report, metrics={}) for report in trial.reports]
    if trial.state in ("pruned", "diverged"):
        return reports
    step, _ = latest_checkpoint(source, trial.id, trial.checkpoint)
    copy_checkpoint(source, trial.id, step, target, trial.id, is_last=(trial.state, trial.step) == ("completed", step))
    kept = [report for report in reports if report.state != "failed" and report.step <= step]
    return kept + reports[-1:] * (trial.state == "failed")
