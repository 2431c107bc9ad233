"""The objectives with labels: how well a linear probe predicts the outcome from a stay's representation so far."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import default_horizon, steps_in
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.probe_inputs import ProbeInputs, probe_inputs
from medsweep_models.metrics.auroc import auroc
from medsweep_models.metrics.average_precision import average_precision
from medsweep_models.metrics.linear_probe import (
    PENALTIES,
    Targets,
    along_penalties,
    probe_log_odds,
    probe_numbers,
    standardised,
)
from medsweep_models.protocols.trial import Score

ENDED_EARLY = "stays_ended_early"
ABSOLUTE_ERROR = "mean_absolute_error"

_FOLDS = 3

STATISTICS: dict[str, Callable[[Mapping[str, Tensor]], Tensor]] = {
    "auroc": lambda cases: auroc(cases["log_odds"], cases["label"]),
    "average_precision": lambda cases: average_precision(cases["log_odds"], cases["label"]),
}


def probe_steps(config: Any, data: Shards) -> int:
    """The horizon: how many steps after admission an outcome of the whole stay is predicted."""
    return steps_in(grid_of(data), config.probe_hours) if config.probe_hours else default_horizon(data)


def probe_scores(
    encode: Encode, config: Any, data: Shards, split: Split, device: torch.device, penalty: float | None = None
) -> list[Score]:
    """For each model. The probe also gets the static inputs."""
    fitted_on, scored = inputs_of(config, data, split, device)
    probe = probe_log_odds if scored.outcome.kind == "binary" else probe_numbers
    fit_features = _features(encode, fitted_on)
    if not scored.ids:
        return scores_of(fit_features.new_zeros(len(fit_features), 0).double(), scored)
    penalty = penalty or tuned_penalty(config, data, device)
    return scores_of(probe(fit_features, fitted_on.labels, _features(encode, scored), penalty), scored)


def tuned_penalty(config: Any, data: Shards, device: torch.device, variables: int | None = None) -> float:
    """The penalty that suits the raw inputs, or their first `variables`, in folds of the training patients.

    Latents get the same, so that scoring a trial takes one fit.
    """
    taken = len(grid_of(data).variables) if variables is None else variables
    return data.cached(_best_penalty, probe_steps(config, data), device, taken)


def _best_penalty(data: Shards, steps: int, device: torch.device, variables: int) -> float:
    cases = data.cached(probe_inputs, "train", steps, device)
    features, labels = _features(lambda stays: stays[None, ..., :variables], cases)[0].double(), cases.labels.double()
    folds = torch.from_numpy(np.unique(cases.ids, return_inverse=True)[1] % _FOLDS).to(device)
    is_binary, costs = cases.outcome.kind == "binary", labels.new_zeros(len(PENALTIES))
    for held_out in (folds == fold for fold in folds.unique()):
        if len(labels[~held_out].unique()) < 2:
            continue
        fit, query = standardised(features[~held_out], features[held_out])
        targets = (Targets.of_events if is_binary else Targets.of_numbers)(labels[~held_out])
        for number, (weights, intercept) in enumerate(along_penalties(fit, targets, PENALTIES)):
            outputs, truth = query @ weights + intercept, labels[held_out]
            costs[number] += (F.softplus(outputs) - truth * outputs if is_binary else (outputs - truth).abs()).sum()
    return PENALTIES[int(costs.argmin())]


def inputs_of(config: Any, data: Shards, split: Split, device: torch.device) -> tuple[ProbeInputs, ProbeInputs]:
    """Those that a probe is fitted on, and those that it scores."""
    steps = probe_steps(config, data)
    return data.cached(probe_inputs, "train", steps, device), data.cached(probe_inputs, split, steps, device)


def scores_of(predictions: Tensor, scored: ProbeInputs) -> list[Score]:
    """Of each model's log-odds or numbers: (models, cases). An AUROC needs an event and a non-event."""
    if scored.outcome.kind == "number":
        cases = {"prediction": predictions, ABSOLUTE_ERROR: (predictions - scored.labels).abs()}
        metrics = {ABSOLUTE_ERROR: cases[ABSOLUTE_ERROR].mean(-1).tolist()}
    else:
        cases = {"log_odds": predictions, "label": (scored.labels == 1).expand_as(predictions)}
        metrics = dict.fromkeys(STATISTICS, [math.nan] * len(predictions))
        if scored.ids:
            undefined = predictions.isnan().any(-1) | cases["label"].all()
            metrics = {name: of(cases).masked_fill(undefined, torch.nan).tolist() for name, of in STATISTICS.items()}
    counts = {} if scored.outcome.per_step else {ENDED_EARLY: float(scored.ended)}
    cases = {name: values.cpu() for name, values in cases.items()}
    return [
        Score(
            {name: values[model] for name, values in metrics.items()} | counts,
            scored.ids,
            {name: values[model] for name, values in cases.items()},
            scored.task,
        )
        for model in range(len(predictions))
    ]


def summarise(latents: Tensor) -> Tensor:
    """Each channel's mean, minimum, maximum and last value: (models, stays, steps, Z) -> (models, stays, 4Z)."""
    # In float64, so that a channel that never moves has one mean in any order of adding, and gets no weight.
    mean = latents.mean(2, dtype=torch.float64).to(latents.dtype)
    return torch.cat([mean, latents.amin(2), latents.amax(2), latents[:, :, -1]], dim=-1)


def summarise_so_far(latents: Tensor, stays: Tensor, steps: Tensor) -> Tensor:
    """`summarise` of each of these stays up to and including its step: (models, N, T, Z) -> (models, cases, 4Z)."""
    mean = (latents.cumsum(2, dtype=torch.float64)[:, stays, steps] / (steps[:, None] + 1)).to(latents.dtype)
    others = latents.cummin(2).values, latents.cummax(2).values, latents
    return torch.cat([mean, *(running[:, stays, steps] for running in others)], dim=-1)


@torch.no_grad()
def _features(encode: Encode, inputs: ProbeInputs) -> Tensor:
    parts = [summarise_so_far(encode(stays), *at) if at else summarise(encode(stays)) for stays, at in inputs.batches]
    summaries = torch.cat(parts, dim=1)
    return torch.cat([summaries, inputs.static.expand(len(summaries), -1, -1)], dim=-1)
