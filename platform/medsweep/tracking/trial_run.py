"""A trial's MLflow run. Nothing in it is about a single patient."""

import math
from collections.abc import Iterator

from mlflow.entities import Metric

from medsweep.journal.facts import Reported
from medsweep.journal.state import MODEL_ROW, SweepState, TrialRecord
from medsweep.tracking.content import (
    STANDING,
    RunContent,
    as_key,
    error_tag,
    milliseconds,
    origin_tags,
    parameters,
    score_key,
)

_GROUP_OF_TERM = {"gradient_norm": "optimiser/"}


def trial_run(state: SweepState, trial: TrialRecord) -> RunContent:
    drawn, last = trial.drawn, trial.reports[-1] if trial.reports else None
    metrics = [*_curves(state, trial.reports[: trial.outdated_reports]), *_curves(state, trial.current_reports)]
    for measured in trial.measurements:  # the number of rows takes the step's place
        for name, value in measured.metrics.items():
            key = f"{measured.split}_exact_{as_key(name, measured.metrics)}" + "_untrained" * measured.untrained
            metrics.append(Metric(key, value, milliseconds(measured.time), measured.rows))
    tags = {**origin_tags(state, trial.provenance), "stage": "confirm" if drawn.candidate else "search"}
    if drawn.fold:
        tags["fold"] = f"{drawn.fold[0]} of {drawn.fold[1]}"
    if trial.reused_from:
        tags["reused_from"] = trial.reused_from
    if last:
        tags |= {"hardware": "; ".join(trial.hardware), "rung": str(trial.scored_at)}
    if any(report.error for report in trial.reports):  # a retry that goes well empties it
        tags["error"] = error_tag(trial.error, state)
    if state.chosen and state.chosen.model_trial == trial.id:
        metrics += _as_the_winner(state, trial)
    return RunContent(
        name=f"{trial.id} {state.created.name}",
        state="interrupted" if trial.is_live and state.ended else trial.state,
        started=drawn.time,
        updated=last.time if last else drawn.time,
        params={**dict(parameters(trial.settings)), "seed": str(drawn.seed)},
        tags=tags,
        metrics=metrics,
    )


def _curves(state: SweepState, reports: list[Reported]) -> list[Metric]:
    once: dict[tuple[str, int], Metric] = {}
    for report in reports:
        for key, step, value in _points(state, report):  # a retried trial repeats the steps since its checkpoint
            once.setdefault((key, step), Metric(key, value, milliseconds(report.time), step))
    return list(once.values())


def _points(state: SweepState, report: Reported) -> Iterator[tuple[str, int, float]]:
    for term, curve in report.losses.items():
        key = _GROUP_OF_TERM.get(term, "") + as_key(term, report.losses)
        yield from ((key, step, value) for step, value in curve)
    for name, value in report.metrics.items():
        yield score_key(state, "validation", name, report.metrics), report.step, value
    if (score := report.metrics.get(state.objective)) is not None:
        # A run's latest score mixes rungs, so each rung gets a column.
        yield f"{score_key(state, 'validation', state.objective)}_at_{report.step}", report.step, score
        # MLflow sorts by one column. This is the order of `Ranking`: by the rung reached, then by the score there.
        rungs = sum(rung <= report.step for rung in state.created.identity["rungs"])
        yield STANDING, report.step, rungs - 0.5 + math.atan(state.goal.merit(report.metrics)) / math.pi
    elif report.state == "diverged":
        yield STANDING, report.step, 0


def _as_the_winner(state: SweepState, trial: TrialRecord) -> Iterator[Metric]:
    """Its test scores. A confirming seed is scored only at its end, so it also gets its curve from the search."""
    searched = state.trials.get(trial.drawn.candidate or "")
    for report in searched.current_reports if searched else []:
        if (score := report.metrics.get(state.objective)) is not None:
            key = f"search/{score_key(state, 'validation', state.objective)}"
            yield Metric(key, score, milliseconds(report.time), report.step)
    if test := state.results.get("test"):
        for name, value in (metrics := test.rows[MODEL_ROW]["metrics"]).items():
            yield Metric(score_key(state, "test", name, metrics), value, milliseconds(test.time), trial.step)
