"""What may rank trials on ICU data, and the baselines that need no model. Labels decide which apply."""

from dataclasses import replace
from typing import Any

import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import has_labels
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding import estimates
from medsweep_models.icu.concepts import has_concepts
from medsweep_models.icu.imputation import IMPUTATION_ERROR, Decode, gaps, imputation_scores
from medsweep_models.icu.mortality import STATISTICS, mortality_scores
from medsweep_models.protocols.recipe import Baseline, Objective
from medsweep_models.protocols.trial import Score


def _without_labels(data: Shards) -> str | None:
    return None if has_labels(data) else "it has no labels"


def _with_labels(data: Shards) -> str | None:
    return "it has labels, and only a table prepared without --label is scored so" if has_labels(data) else None


def _without_concepts(data: Shards) -> str | None:
    return None if has_concepts(data) else "it has fewer than two concepts"


PER_PATIENT = (
    *(Objective(name, "max", statistic, unavailable=_without_labels) for name, statistic in STATISTICS.items()),
    Objective(IMPUTATION_ERROR, "min", unavailable=_with_labels),
)
OBJECTIVES = (*PER_PATIENT, replace(estimates.OBJECTIVE, unavailable=_without_concepts))


def raw_inputs(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    if not has_labels(data):
        return Score({})
    return mortality_scores(lambda stays: stays[None], config, data, split, device)[0]


def last_value(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    return _imputing(lambda filled: filled, data, device, split)


def training_mean(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    return _imputing(torch.zeros_like, data, device, split)


def _imputing(guess: Decode, data: Shards, device: torch.device, split: Split) -> Score:
    if has_labels(data):
        return Score({})
    return imputation_scores(lambda stays: stays[None], guess, gaps(data, split, device))[0]


BASELINES = (
    Baseline("raw inputs", raw_inputs, seeded=False),
    Baseline("last value held", last_value, seeded=False),
    Baseline("training mean", training_mean, seeded=False),
)
