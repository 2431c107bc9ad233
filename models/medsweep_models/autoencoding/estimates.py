"""The DCI estimate that every rung reports, beside that of an untrained encoder of the same size."""

import math
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean
from typing import Any

from medsweep_datasets import InputError, Shards
from medsweep_models.autoencoding.model import Encode
from medsweep_models.autoencoding.sample import Sample
from medsweep_models.metrics.dci import dci_from_importance
from medsweep_models.metrics.dci_estimate import estimated_importance
from medsweep_models.protocols.recipe import Objective

ESTIMATE = "dci_estimate"
ESTIMATE_ROWS = 4000

_UNTRAINED_SEEDS = (0, 1, 2)


def encoder_settings(config: Any) -> Hashable:
    return tuple(getattr(config, name) for name in config.ENCODER)


def estimates(encode: Encode, sample: Sample, latent_dims: Sequence[int]) -> list[float]:
    """For each model, whose codes may be padded past its latent size. NaN where DCI has no meaning."""
    importances = estimated_importance(sample.codes(encode), sample.factors).cpu()
    return [
        dci_from_importance(importance[:latents], sample.concepts).disentanglement
        if latents > 1 and importance.isfinite().all()
        else math.nan
        for importance, latents in zip(importances, latent_dims, strict=True)
    ]


def estimates_beside_untrained(
    encode: Encode, sample: Sample, new_encoder: Callable[[Any, int], Encode], configs: Sequence[Any]
) -> list[dict[str, float]]:
    """`new_encoder` makes an untrained one from a configuration and a seed."""

    def untrained(config: Any) -> float:
        if (key := encoder_settings(config)) not in sample.untrained:
            encoders = (new_encoder(config, seed) for seed in _UNTRAINED_SEEDS)
            sample.untrained[key] = fmean(estimates(one, sample, [config.latent_dim])[0] for one in encoders)
        return sample.untrained[key]

    found = estimates(encode, sample, [config.latent_dim for config in configs])
    return [
        {ESTIMATE: estimate, f"{ESTIMATE}_untrained": untrained(config)}
        for estimate, config in zip(found, configs, strict=True)
    ]


def _check(config: Any, data: Shards) -> None:
    if config.latent_dim < 2:
        raise InputError(f"{ESTIMATE} needs a latent_dim of 2 or more.")


OBJECTIVE = Objective(ESTIMATE, "max", compared_at=("latent_dim",), check=_check)
