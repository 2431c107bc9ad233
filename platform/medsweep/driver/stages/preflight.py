"""A try before training, which finds the mistakes in a user's recipe, and what of it cannot be packed or exported."""

from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import torch

from medsweep.activity import doing
from medsweep.errors import SweepError, did_you_mean
from medsweep.plan.plan import Plan
from medsweep.space.configs import config_values
from medsweep.space.goal import Bound
from medsweep.storage.layout import OUR_PACKAGES
from medsweep.storage.mistakes import mistake_text, mistakes_named
from medsweep.workers.worker import WorkerContext
from medsweep_datasets import InputError
from medsweep_datasets.scratch import scratch_folder
from medsweep_models import Inference, Recipe, Score, Trial

_SPARE_CONFIGS = 4  # that are tried before a failure is taken for a mistake


def needs_preflight(recipe: Recipe) -> bool:
    """A user's own `inference` may have a wrapper that no model can hold."""
    function = getattr(recipe.inference, "func", recipe.inference)
    return recipe.rehearse or bool(function and function.__module__.partition(".")[0] not in OUR_PACKAGES)


def preflight_configs(plan: Plan) -> tuple[dict[str, Any], list[Any], list[str]]:
    """By a label, those that between them take each choice that is not a number. Then others, in case all fail.

    Last come the swept settings that apply to the first ones.
    """
    chosen = plan.configs_of_each_choice()
    spare = [config for config in map(plan.sample_config, range(_SPARE_CONFIGS)) if config not in chosen.values()]
    values = [*map(config_values, chosen.values())]
    return chosen, spare, [name for name in plan.space.swept if any(plan.space.applies(name, one) for one in values)]


def require_metrics(context: WorkerContext, config: Any, bounds: Sequence[Bound]) -> None:
    """Only a score says which metrics a recipe has."""
    try:
        known = list(_stepped_and_scored(context, config)[1].metrics)
    except Exception:  # its trials will fail, each with the traceback
        return
    for name in (bound.metric for bound in bounds):
        if name not in known:
            raise InputError(
                f"--require names {name}, which a trial is not scored on.{did_you_mean(name.lower(), known)} "
                f"The metrics are: {', '.join(known)}."
            )


def preflight(
    context: WorkerContext, configs: dict[str, Any], spare: Sequence[Any] = (), swept: Sequence[str] = ()
) -> list[str]:
    """Returns what to tell the user. Raises InputError for what they must fix first."""
    if not context.recipe.rehearse:
        _check_wrapper(context, next(iter(configs.values())))
        return []
    read = set[str]()
    found = {label: _tried(context, config, read) for label, config in configs.items()}
    mistakes = [notes for notes in found.values() if isinstance(notes, str)]
    if len(mistakes) == len(found):
        others = (_tried(context, config, read) for config in spare)
        if (notes := next((notes for notes in others if not isinstance(notes, str)), None)) is None:
            raise InputError(mistakes[0])
        found[f"Otherwise, {context.recipe.name}"] = notes
    failing = "fails in some configurations, and the others go on."
    each = {label: [f"{failing} {notes}"] if isinstance(notes, str) else notes for label, notes in found.items()}
    said = [f"{label} {note}" for label, notes in each.items() for note in notes]
    if unread := ", ".join(name for name in swept if name not in read):
        said.append(f"{context.recipe.name} does not read {unread} in its first step and score. Is it swept in vain?")
    return said


def _tried(context: WorkerContext, config: Any, read: set[str]) -> list[str] | str:
    """Notes on a configuration, or what its first step or score raised. The settings that those read join `read`."""
    from medsweep.export.networks import write_networks  # late, so that the driver does without MLflow's pyfunc

    recipe, notes = context.recipe, []

    def noting(own: object, name: str) -> Any:
        read.add(name)
        return object.__getattribute__(own, name)

    try:
        with patch.object(type(config), "__getattribute__", noting):
            trial, _ = _stepped_and_scored(context, config)
    except (InputError, SweepError):
        raise
    except Exception as error:
        return mistake_text(error, context.sweep)
    with mistakes_named(context.sweep):
        if not _resumes(trial, _built(context, config)):
            notes.append(
                "would not go on from a checkpoint as it was, so a paused trial's result will differ. Keep whatever "
                "changes in training in a parameter, a buffer or the optimiser's state."
            )
        if recipe.packing and recipe.packing.obstacle and (obstacle := recipe.packing.obstacle(trial)):
            notes.append(f"cannot be vectorised, so its trials train one by one.\n  {obstacle}")
        if recipe.inference:
            _require_embeddable(context, inference := recipe.inference(trial))
            with scratch_folder() as scratch:
                networks = write_networks(inference, scratch)
            if networks.obstacle:
                notes.append(f"will still be registered if it wins. {networks.needs}\n  {networks.obstacle}")
    return notes


def _built(context: WorkerContext, config: Any) -> Trial:
    with doing("start"):
        return context.recipe.build(config, context.data, 0, context.device)


def _stepped_and_scored(context: WorkerContext, config: Any) -> tuple[Trial, Score]:
    trial = _built(context, config)
    with doing("step"):
        trial.step()
    with doing("score"):
        return trial, trial.score("validation")


def _resumes(trial: Trial, fresh: Trial) -> bool:
    with doing("step"):
        fresh.load(trial.state())
        first, second = (torch.tensor([float(term) for term in one.step().values()]) for one in (trial, fresh))
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-3, equal_nan=True)


def _check_wrapper(context: WorkerContext, config: Any) -> None:
    assert context.recipe.inference
    try:
        inference = context.recipe.inference(_built(context, config))
    except Exception:  # it may need a trained trial
        return
    _require_embeddable(context, inference)


def _require_embeddable(context: WorkerContext, inference: Inference) -> None:
    if inference.wrapper:
        from medsweep.export.bundle import model_source

        model_source(inference.wrapper, {}, context.script)
