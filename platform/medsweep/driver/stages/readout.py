"""The heads of the seed that is registered: fitted once, stored, and scored beside the results table."""

import json
from dataclasses import asdict
from typing import Any

from scipy.special import stdtrit

from medsweep.console import say
from medsweep.driver.pool import Pool
from medsweep.journal.facts import finite_metrics
from medsweep.journal.state import SweepState
from medsweep.plan.plan import Plan
from medsweep.storage.folder import Folder
from medsweep.storage.results import load_readout, save_readout
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext
from medsweep_datasets.shards.manifest import Split
from medsweep_datasets.shards.units import unit_of
from medsweep_models.metrics.bootstrap import interval_of, paired_error
from medsweep_models.metrics.resampling import resample
from medsweep_models.protocols.readout import HeadScores


def fit_readout(plan: Plan, sweep: Folder, state: SweepState, pool: Pool) -> None:
    """A model that was exported without heads gets none, since its results must be its own."""
    assert state.chosen
    trial = state.trials[state.chosen.model_trial]
    if plan.recipe.readout and not trial.is_exported and load_readout(sweep, trial.id) is None:
        say(f"Preparing {trial.id} as a model")
        pool.run(_fit, TrialSpec.of(trial, state.created.identity["rungs"]))


def assess_readout(context: WorkerContext, trial: TrialSpec, split: Split, is_detailed: bool) -> dict[str, Any]:
    """`Evaluated.readout`. It is kept, so that a later result needs no weights."""
    key, fitted = f"{trial.trial}-{split}", load_readout(context.sweep, trial.trial)
    if fitted is None or not context.recipe.readout:
        return {}
    if (stored := load_readout(context.sweep, key)) is not None:
        return stored
    found = context.recipe.readout.assess(context.trained(trial), fitted, split, is_detailed)
    result: dict[str, Any] = {"tables": [*map(asdict, found.tables)], "curves": [*map(asdict, found.curves)]}
    result |= _head_rows(found.scores, unit_of(context.data.manifest)) if found.scores else {}
    save_readout(context.sweep, key, result)
    return json.loads(json.dumps(result))


def _fit(context: WorkerContext, trial: TrialSpec) -> None:
    assert context.recipe.readout
    save_readout(context.sweep, trial.trial, context.recipe.readout.fit(context.trained(trial)))


def _head_rows(found: HeadScores, unit: str) -> dict[str, Any]:
    objective, scores, rows = found.objective, {**found.heads, **found.baselines}, []
    resamples = {name: resample(objective, [score], unit) for name, score in scores.items()}
    for name, score in scores.items():
        lead = scores[found.chosen].metrics[objective.name] - score.metrics[objective.name]
        lead *= 1 if objective.direction == "max" else -1
        error, degrees, _ = paired_error(resamples[found.chosen], resamples[name])
        margin = error and degrees and float(stdtrit(degrees, 0.975)) * error
        row = {"name": name, "is_baseline": name in found.baselines, "metrics": finite_metrics(score.metrics)}
        row |= {"interval": interval_of(resamples[name]).ends, **finite_metrics({"lead": lead})}
        rows.append(row | {"lead_interval": [lead - margin, lead + margin] if margin else None})
    return {"output": found.output, "objective": objective.name, "chosen": found.chosen, "heads": rows}
