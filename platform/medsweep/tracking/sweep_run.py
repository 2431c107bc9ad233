"""A sweep's own MLflow run, which is the parent of its trials'. Nothing in it is about a single patient."""

import json
from collections.abc import Iterator
from statistics import fmean

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import MODEL_ROW, WINNER_ROW, SweepState
from medsweep.redaction import redacted
from medsweep.report.head_rows import chosen_head
from medsweep.report.rows import setting
from medsweep.space.text import as_code
from medsweep.storage.manifests import load_manifest
from medsweep.tracking.content import (
    LONGEST_TEXT,
    STANDING,
    RunContent,
    as_key,
    error_tag,
    milliseconds,
    origin_tags,
    score_key,
)
from medsweep_datasets.shards.units import unit_of

_DIGEST_SHOWN = 16  # MLflow takes 36 characters at most


def sweep_run(state: SweepState) -> RunContent:
    created, started, rungs = state.created, state.started, state.created.identity["rungs"]
    tags = {**origin_tags(state, started.provenance if started else {}), "stage": "sweep"}
    if state.ended and state.ended.error:
        tags["error"] = error_tag(state.ended.error, state)
    if started:
        tags |= {"command": started.command[:LONGEST_TEXT], "trials": str(len(state.search_trials))}
    if state.chosen:
        tags |= {"winner": state.chosen.candidate}
        tags |= {f"winner.{name}": setting(value) for name, value in state.winning_settings.items()}
    if state.model_uri:
        tags["model_uri"] = state.model_uri
    params = {
        f"sweep.{key}": str(item) for key, item in created.identity.items() if key not in ("space", "source", "data")
    }
    for name, entry in created.identity["space"].items():
        params[f"{'swept' if name in created.swept else 'fixed'}.{name}"] = as_code(entry)[:LONGEST_TEXT]
    metrics = [Metric(STANDING, len(rungs) + 1, milliseconds(created.time), 0)]  # above its trials
    for number, used in enumerate(state.usage):
        metrics += [
            Metric(f"system/{name}", value, milliseconds(used.time), number) for name, value in used.usage.items()
        ]
    return RunContent(
        name=created.name,
        state=state.ended.state if state.ended else "running",
        started=created.time,
        updated=state.ended.time if state.ended else created.time,
        params=params,
        tags=tags,
        metrics=[*metrics, *_best_so_far(state), *_results(state)],
    )


def data_input(state: SweepState) -> DatasetInput:
    """Its name, digest, origin and size. It has no rows, and no schema of them."""
    digest = state.created.identity["data"]
    manifest, origin = load_manifest(digest), state.started.data_origin if state.started else {}
    source = {"uri": redacted(origin.get("location", "")), "digest": digest}
    source |= {key: value for key, value in origin.items() if key != "location"}
    sizes = {f"{split}_{unit_of(manifest)}": len(ids) for split, ids in manifest.splits.items()} if manifest else {}
    kind = "dvc" if "dvc_md5" in origin else "local"
    data = Dataset(state.created.data_name, digest[:_DIGEST_SHOWN], kind, json.dumps(source), profile=json.dumps(sizes))
    return DatasetInput(data, [InputTag("mlflow.data.context", "training")])


def _best_so_far(state: SweepState) -> Iterator[Metric]:
    """Among the completed trials. Its step counts those that have ended. MLflow sorts its section first."""
    ranking, best = Ranking(state), None
    ended = sorted((t for t in state.search_trials if not t.is_live), key=lambda trial: trial.reports[-1].time)
    for count, trial in enumerate(ended, 1):
        if trial.state == "completed" and trial.is_ranked:
            best = max(trial, best or trial, key=ranking.key)
        if best and best.score is not None:
            key = f"best_so_far/{score_key(state, 'validation', state.objective)}"
            yield Metric(key, best.score, milliseconds(trial.reports[-1].time), count)


def _results(state: SweepState) -> Iterator[Metric]:
    """The winner's mean over seeds has the plain key, so that two sweeps compare in one column."""
    for split, evaluated in state.results.items():
        key, winner = score_key(state, split, state.objective), evaluated.rows[WINNER_ROW]
        values = {score_key(state, split, name, winner["metrics"]): mean for name, mean in winner["metrics"].items()}
        values |= dict(zip((f"results/{key}_low", f"results/{key}_high"), winner["interval"] or [], strict=False))
        for name, row in evaluated.rows.items():
            if name != WINNER_ROW:
                label = "registered_model" if name == MODEL_ROW else as_key(name, evaluated.rows)
                values[f"results/{key}.{label}"] = fmean(row["values"])
        if "heads" in (readout := evaluated.readout):
            metrics = chosen_head(readout)["metrics"].items()
            values |= {f"{readout['output']}/{split}_{name}": value for name, value in metrics}
        for name, value in values.items():  # MLflow draws step 0 as a bar, and the objective joins the trials' curves
            step = state.created.identity["rungs"][-1] if name == key else 0
            yield Metric(name, value, milliseconds(evaluated.time), step)
