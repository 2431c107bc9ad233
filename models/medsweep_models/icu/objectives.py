"""What may rank trials on ICU data, and the baselines that need no model. Labels decide which apply."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.static import static_inputs_of
from medsweep_datasets.icu.stays import grid_of, has_labels
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding import estimates
from medsweep_models.icu.channels import rotated_pca, rotation_of
from medsweep_models.icu.concepts import has_concepts
from medsweep_models.icu.imputation import IMPUTATION_ERROR, Decode, gaps, imputation_scores
from medsweep_models.icu.probe import ABSOLUTE_ERROR, STATISTICS, inputs_of, probe_scores, scores_of, tuned_penalty
from medsweep_models.icu.scores import rung_sample
from medsweep_models.protocols.recipe import Baseline, Objective
from medsweep_models.protocols.trial import Score


def _unless_of_kind(kind: str, data: Shards) -> str | None:
    if (outcome := outcome_of(data.manifest)) is None:
        return "it has no labels"
    return None if outcome.kind == kind else f"{outcome.name} is {'a number' if kind == 'binary' else 'a yes or no'}"


def _with_labels(data: Shards) -> str | None:
    return "it has labels, and only a table prepared without --label is scored so" if has_labels(data) else None


def _without_concepts(data: Shards) -> str | None:
    return None if has_concepts(data) else "it has fewer than two concepts"


PER_PATIENT = (
    *(Objective(name, "max", of, unavailable=partial(_unless_of_kind, "binary")) for name, of in STATISTICS.items()),
    Objective(ABSOLUTE_ERROR, "min", unavailable=partial(_unless_of_kind, "number")),
    Objective(IMPUTATION_ERROR, "min", unavailable=_with_labels),
)
OBJECTIVES = (*PER_PATIENT, replace(estimates.OBJECTIVE, unavailable=_without_concepts))


def _values(data: Shards, stays: Tensor) -> Tensor:
    return stays[None, ..., : len(grid_of(data).variables)]


def raw_inputs(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    if not has_labels(data):
        return Score({})
    return probe_scores(partial(_values, data), config, data, split, device)[0]


def static_inputs(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    """What the probe knows without any measurement."""
    if not (has_labels(data) and static_inputs_of(data.manifest)):
        return Score({})
    penalty = tuned_penalty(config, data, device, variables=0)
    return probe_scores(lambda stays: stays[None, ..., :0], config, data, split, device, penalty)[0]


def pca(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    """As many principal components as the winner has channels, with its rotation."""
    if rotation_of(config) == "none":
        return Score({})
    channels = min(config.latent_dim, len(grid_of(data).variables))
    encode = rotated_pca(rotation_of(config), channels, data, device)
    score = probe_scores(encode, config, data, split, device)[0] if has_labels(data) else Score({})
    if not has_concepts(data):
        return score
    (estimate,) = estimates.estimates(encode, rung_sample(0, data, split, device), [channels])
    return replace(score, metrics=score.metrics | {estimates.ESTIMATE: estimate})


def training_median(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    if _unless_of_kind("number", data):
        return Score({})
    fitted_on, scored = inputs_of(config, data, split, device)
    return scores_of(fitted_on.labels.median().double().expand(1, len(scored.ids)), scored)[0]


def last_value(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    return _imputing(lambda filled: filled, data, device, split)


def training_mean(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    return _imputing(torch.zeros_like, data, device, split)


def _imputing(guess: Decode, data: Shards, device: torch.device, split: Split) -> Score:
    if has_labels(data):
        return Score({})
    return imputation_scores(partial(_values, data), guess, gaps(data, split, device))[0]


BASELINES = (
    Baseline("raw inputs", raw_inputs, seeded=False),
    Baseline("rotated PCA", pca, seeded=False),
    Baseline("static inputs alone", static_inputs, seeded=False),
    Baseline("training median", training_median, seeded=False),
    Baseline("last value held", last_value, seeded=False),
    Baseline("training mean", training_mean, seeded=False),
)
