"""What each MLflow run should hold, given a sweep's state. Nothing here is about a single patient."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mlflow.entities import Metric

from medsweep.journal.facts import Reported
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.storage.failures import outline

# MLflow has no status for pruned or diverged, so the tag `state` tells apart what shares one.
_STATUS_OF = {
    "running": "RUNNING",
    "completed": "FINISHED",
    "finished": "FINISHED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
_LONGEST_TEXT = 5000


@dataclass(frozen=True)
class RunContent:
    name: str
    state: str
    started: float
    updated: float
    params: dict[str, str]
    tags: dict[str, str]
    metrics: list[Metric]  # only ever grows at its end, for a trial

    @property
    def status(self) -> str:
        return _STATUS_OF[self.state]


def trial_run(state: SweepState, trial: TrialRecord) -> RunContent:
    drawn, last = trial.drawn, trial.reports[-1] if trial.reports else None
    metrics = [*_curves(state, trial.reports[: trial.outdated_reports]), *_curves(state, trial.current_reports)]
    for measured in trial.measurements:  # the number of rows takes the step's place
        for name, value in measured.metrics.items():
            key = f"{measured.split}_exact_{_key(name)}" + "_untrained" * measured.untrained
            metrics.append(Metric(key, value, milliseconds(measured.time), measured.rows))

    tags = {**trial.provenance, "sweep": state.created.name, "stage": "confirm" if drawn.candidate else "search"}
    if last:
        tags["hardware"] = last.hardware
    if any(report.error for report in trial.reports):  # a retry that goes well empties it
        tags["error"] = _error_tag(trial.error, state)
    return RunContent(
        name=f"{trial.id} {state.created.name}",
        state="interrupted" if trial.state == "running" and state.ended else trial.state,
        started=drawn.time,
        updated=last.time if last else drawn.time,
        params={**dict(parameters(trial.settings)), "seed": str(drawn.seed)},
        tags=tags,
        metrics=metrics,
    )


def _curves(state: SweepState, reports: list[Reported]) -> list[Metric]:
    once: dict[tuple[str, int], Metric] = {}
    for report in reports:
        points = [(_key(term), step, value) for term, curve in report.losses.items() for step, value in curve]
        points += [(f"validation_{_key(name)}", report.step, value) for name, value in report.metrics.items()]
        if state.objective in report.metrics:  # a run's latest score mixes rungs, so each rung gets a column
            at_rung = f"validation_{_key(state.objective)}_at_{report.step}"
            points.append((at_rung, report.step, report.metrics[state.objective]))
        for key, step, value in points:  # a retried trial repeats the steps since its checkpoint
            once.setdefault((key, step), Metric(key, value, milliseconds(report.time), step))
    return list(once.values())


def parent_run(state: SweepState) -> RunContent:
    created, started = state.created, state.started
    metrics = []
    for split, evaluated in state.results.items():
        for row, result in evaluated.rows.items():
            name = f"{split}_{_key(state.objective)}.{_key(row)}"
            ends = zip((f"{name}.low", f"{name}.high"), result["interval"] or [], strict=False)
            means = ((f"{split}_{_key(metric)}.{_key(row)}", mean) for metric, mean in result["metrics"].items())
            for key, value in [*means, *ends]:
                metrics.append(Metric(key, value, milliseconds(evaluated.time), 0))

    tags = {
        "sweep": created.name,
        "stage": "sweep",
        "error": _error_tag(state.ended.error if state.ended else None, state),
    }
    if started:
        tags |= {**started.provenance, "command": started.command[:_LONGEST_TEXT], "trials": str(started.trials)}
    if state.chosen:
        tags |= {"winner": state.chosen.candidate, "model_uri": state.model_uri or ""}
    identity = {name: value for name, value in created.identity.items() if name not in ("space", "source", "data")}
    return RunContent(
        name=created.name,
        state=state.ended.state if state.ended else "running",
        started=created.time,
        updated=state.ended.time if state.ended else created.time,
        params={
            **{f"sweep.{name}": str(value) for name, value in identity.items()},
            **{f"space.{name}": json.dumps(entry)[:_LONGEST_TEXT] for name, entry in created.identity["space"].items()},
        },
        tags=tags,
        metrics=metrics,
    )


def parameters(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """`length_scales=[20, 5]` becomes `length_scale.0` and `length_scale.1`, which the UI can filter and plot."""
    for name, value in values.items():
        if isinstance(value, list):
            yield from parameters({f"{name.removesuffix('s')}.{place}": item for place, item in enumerate(value)})
        elif isinstance(value, Mapping):
            yield from parameters({f"{name}.{_key(key)}": item for key, item in value.items()})
        else:
            yield name, str(value)[:_LONGEST_TEXT]


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def _error_tag(error: str | None, state: SweepState) -> str:
    """The only way that a recorded error reaches MLflow."""
    if not error:
        return ""
    return outline(error)[-_LONGEST_TEXT:] or f"See `medsweep status {state.created.name} --errors`."


def _key(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name.replace("'s", ""))
