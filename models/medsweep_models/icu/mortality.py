"""The objective with labels: how well a linear probe tells deaths from the representation of a stay's start."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import cohort_at, default_horizon, steps_in
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.windows import in_batches
from medsweep_models.metrics.auroc import auroc
from medsweep_models.metrics.average_precision import average_precision
from medsweep_models.metrics.logistic_probe import probe_log_odds
from medsweep_models.protocols.trial import Score

PROBE_TRAINING_STAYS = 6000
ENDED_EARLY = "stays_ended_early"

STATISTICS: dict[str, Callable[[Mapping[str, Tensor]], Tensor]] = {
    "auroc": lambda stays: auroc(stays["log_odds"], stays["died"]),
    "average_precision": lambda stays: average_precision(stays["log_odds"], stays["died"]),
}


@dataclass(frozen=True)
class ProbeInputs:
    """A `Cohort` on a device."""

    ids: list[str]
    values: Tensor  # (stays, steps, D)
    died: Tensor  # (stays,)
    ended: int


def probe_steps(config: Any, data: Shards) -> int:
    """The horizon: how many steps after admission every stay's outcome is predicted."""
    return steps_in(grid_of(data), config.probe_hours) if config.probe_hours else default_horizon(data)


def mortality_scores(encode: Encode, config: Any, data: Shards, split: Split, device: torch.device) -> list[Score]:
    """For each model. The metrics are NaN unless the split has a death and a survivor left at the horizon."""
    steps = probe_steps(config, data)
    fitted_on, scored = (data.cached(_probe_inputs, side, steps, device) for side in ("train", split))
    fit_features, counts = _features(encode, fitted_on.values), {ENDED_EARLY: float(scored.ended)}
    if not scored.ids:
        nobody = {"log_odds": torch.zeros(0, dtype=torch.float64), "died": scored.died.cpu()}
        return [Score(dict.fromkeys(STATISTICS, math.nan) | counts, [], nobody) for _ in fit_features]

    log_odds = probe_log_odds(fit_features, fitted_on.died, _features(encode, scored.values))
    stays = {"log_odds": log_odds, "died": scored.died.expand_as(log_odds)}
    undefined = log_odds.isnan().any(-1) | scored.died.all()
    metrics = {name: of(stays).masked_fill(undefined, torch.nan).tolist() for name, of in STATISTICS.items()}
    stays = {name: values.cpu() for name, values in stays.items()}
    return [
        Score(
            {name: values[model] for name, values in metrics.items()} | counts,
            scored.ids,
            {name: values[model] for name, values in stays.items()},
        )
        for model in range(len(log_odds))
    ]


def summarise(latents: Tensor) -> Tensor:
    """Each channel's mean, minimum, maximum and last value: (models, stays, steps, Z) -> (models, stays, 4Z)."""
    # In float64, so that a channel that never moves has one mean in any order of adding, and gets no weight.
    mean = latents.mean(2, dtype=torch.float64).to(latents.dtype)
    return torch.cat([mean, latents.amin(2), latents.amax(2), latents[:, :, -1]], dim=-1)


@torch.no_grad()
def _features(encode: Encode, stays: Tensor) -> Tensor:
    return torch.cat([summarise(encode(batch)) for batch in in_batches(stays)], dim=1)


def _probe_inputs(data: Shards, split: Split, steps: int, device: torch.device) -> ProbeInputs:
    cohort = cohort_at(data, split, steps, PROBE_TRAINING_STAYS if split == "train" else None)
    values, died = (torch.from_numpy(array).to(device) for array in (cohort.values, cohort.died))
    return ProbeInputs(cohort.ids, values, died, cohort.ended)
