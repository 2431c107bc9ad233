"""A try before training, which finds what of a user's recipe cannot be packed or exported."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from medsweep.driver.stages.check import SAMPLED_CONFIGS
from medsweep.errors import did_you_mean
from medsweep.plan.plan import Plan
from medsweep.space.configs import config_values
from medsweep.space.goal import Bound
from medsweep.workers.worker import WorkerContext
from medsweep_datasets import InputError, Shards
from medsweep_models import Recipe


def preflight_configs(plan: Plan) -> dict[str, Any]:
    """By a label, configurations that between them take each of the space's choices that is not a number."""
    chosen, seen = dict[str, Any](), set[str]()
    for config in map(plan.sample_config, range(SAMPLED_CONFIGS)):
        values = config_values(config)
        choices = [f"{name}={values[name]}" for name in plan.space.swept if isinstance(values[name], str | bool)]
        if not chosen or not seen.issuperset(choices):
            chosen[" ".join([plan.recipe.name, *(["with"] if choices else []), *choices])] = config
            seen.update(choices)
    return chosen


def require_metrics(context: WorkerContext, config: Any, bounds: Sequence[Bound]) -> None:
    """Only a score says which metrics a recipe has."""
    try:
        trial = context.recipe.build(config, context.data, 0, context.device)
        trial.step()
        known = list(trial.score("validation").metrics)
    except Exception:  # its trials will fail, each with the traceback
        return
    for name in (bound.metric for bound in bounds):
        if name not in known:
            raise InputError(
                f"--require names {name}, which a trial is not scored on.{did_you_mean(name.lower(), known)} "
                f"The metrics are: {', '.join(known)}."
            )


def preflight_on(context: WorkerContext, configs: dict[str, Any]) -> list[str]:
    return preflight(context.recipe, context.data, context.device, configs)


def preflight(recipe: Recipe, data: Shards, device: torch.device, configs: dict[str, Any]) -> list[str]:
    """Returns what to tell the user. Raises InputError for what they must fix first."""
    from medsweep.export.networks import write_networks  # late, so that the driver does without MLflow's pyfunc

    notes = []
    for label, config in configs.items():
        try:
            trial = recipe.build(config, data, 0, device)
            trial.step()
            trial.score("validation")
        except InputError:
            raise
        except Exception:  # its trials will fail, each with the traceback, and others may be fine
            continue
        if recipe.packing and recipe.packing.obstacle and (obstacle := recipe.packing.obstacle(trial)):
            notes.append(f"{label} cannot be vectorised, so its trials train one by one.\n  {obstacle}")
        if recipe.inference:
            with TemporaryDirectory() as scratch:
                networks = write_networks(recipe.inference(trial), Path(scratch))
            if networks.obstacle:
                notes.append(f"{label} will still be registered if it wins. {networks.needs}\n  {networks.obstacle}")
    return notes
