"""The objective with labels: how well a linear probe tells deaths from the representation of a stay's start."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import UNKNOWN_OUTCOME, grid_of, load_stays
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.windows import STEPS_AT_ONCE, window_of
from medsweep_models.metrics.auroc import auroc
from medsweep_models.metrics.average_precision import average_precision
from medsweep_models.metrics.logistic_probe import probe_log_odds
from medsweep_models.protocols.trial import Score

PROBE_TRAINING_STAYS = 6000

STATISTICS: dict[str, Callable[[Mapping[str, Tensor]], Tensor]] = {
    "auroc": lambda stays: auroc(stays["log_odds"], stays["died"]),
    "average_precision": lambda stays: average_precision(stays["log_odds"], stays["died"]),
}


@dataclass(frozen=True)
class Openings:
    """The start of each stay with a known outcome. What follows is zero, as the convolution's padding is."""

    ids: list[str]
    windows: Tensor  # (stays, windows, T, D)
    lengths: Tensor  # (stays,)
    died: Tensor  # (stays,)


def probe_steps(config: Any, data: Shards) -> int:
    hours = config.probe_hours or data.manifest.settings["probe_hours"]
    return math.floor(round(hours * 60 / grid_of(data).step_minutes, 6))


def openings(config: Any, data: Shards, split: Split, device: torch.device) -> Openings:
    return data.cached(_cut_openings, split, probe_steps(config, data), window_of(config, data), device)


def mortality_scores(encode: Encode, config: Any, data: Shards, split: Split, device: torch.device) -> list[Score]:
    fitted_on, scored = openings(config, data, "train", device), openings(config, data, split, device)
    return probe(_features(encode, fitted_on), fitted_on, _features(encode, scored), scored)


def summarise(latents: Tensor, lengths: Tensor) -> Tensor:
    """Each channel's mean, minimum, maximum and last value: (models, stays, steps, Z) -> (models, stays, 4Z)."""
    inside = (torch.arange(latents.shape[2], device=latents.device) < lengths[:, None])[..., None]
    last = latents[:, torch.arange(len(lengths), device=latents.device), lengths - 1]
    held = torch.where(inside, latents, last[:, :, None])
    # In float64, so that a channel that never moves has one mean at any length, and gets no weight.
    mean = ((latents * inside).sum(2, dtype=torch.float64) / lengths[:, None]).to(latents.dtype)
    return torch.cat([mean, held.amin(2), held.amax(2), last], dim=-1)


def probe(fit_features: Tensor, fitted_on: Openings, features: Tensor, scored: Openings) -> list[Score]:
    log_odds = probe_log_odds(fit_features, fitted_on.died, features)
    stays = {"log_odds": log_odds, "died": scored.died.expand_as(log_odds)}
    broken = log_odds.isnan().any(-1)
    metrics = {name: of(stays).masked_fill(broken, torch.nan).tolist() for name, of in STATISTICS.items()}
    stays = {name: values.cpu() for name, values in stays.items()}
    return [
        Score(
            {name: values[model] for name, values in metrics.items()},
            scored.ids,
            {name: values[model] for name, values in stays.items()},
        )
        for model in range(len(log_odds))
    ]


@torch.no_grad()
def _features(encode: Encode, stays: Openings) -> Tensor:
    steps = stays.windows.shape[1] * stays.windows.shape[2]
    at_once = max(1, STEPS_AT_ONCE[stays.windows.device.type] // steps)
    features = []
    for windows, lengths in zip(stays.windows.split(at_once), stays.lengths.split(at_once), strict=True):
        latents = encode(windows.flatten(0, 1))
        features.append(summarise(latents.reshape(len(latents), len(windows), steps, -1), lengths))
    return torch.cat(features, dim=1)


def _cut_openings(data: Shards, split: Split, steps: int, window: int, device: torch.device) -> Openings:
    # Training keeps its split in memory anyway. Of the others, only the openings are kept.
    stays = data.cached(load_stays, split) if split == "train" else load_stays(data, split)
    chosen = np.flatnonzero(stays.died != UNKNOWN_OUTCOME)[: PROBE_TRAINING_STAYS if split == "train" else None]
    whole = stays.lengths[chosen]
    lengths = np.where(whole >= steps, steps, (whole + 1) // 2)  # a short stay's end would give its outcome away
    values = np.zeros((len(chosen), math.ceil(lengths.max() / window) * window, stays.values.shape[1]), np.float32)
    for row, (start, length) in enumerate(zip(stays.starts[chosen], lengths, strict=True)):
        values[row, :length] = stays.values[start : start + length]
    return Openings(
        ids=[stays.ids[stay] for stay in chosen],
        windows=torch.from_numpy(values).to(device).unflatten(1, (-1, window)),
        lengths=torch.from_numpy(lengths).to(device),
        died=torch.from_numpy(stays.died[chosen] == 1).to(device),
    )
