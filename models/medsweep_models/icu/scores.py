"""What a rung reports, for one model or for a pack's.

Every score is of a causal encoder, which takes `step_inputs` (N, T, ...) at any T as N stays from their admission.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import has_labels
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.estimates import ESTIMATE_ROWS, estimates_beside_untrained
from medsweep_models.autoencoding.model import Encode, NewModel
from medsweep_models.autoencoding.sample import Sample
from medsweep_models.icu.channels import encoder_of, with_rotation
from medsweep_models.icu.concepts import concept_sample, has_concepts
from medsweep_models.icu.imputation import Decode, gaps, imputation_scores
from medsweep_models.icu.probe import probe_scores
from medsweep_models.protocols.trial import Score


def rung_sample(look_back: int, data: Shards, split: Split, device: torch.device) -> Sample:
    return data.cached(concept_sample, split, look_back, ESTIMATE_ROWS, False, device)


def patient_scores(
    encode: Encode, decode: Decode, config: Any, data: Shards, split: Split, device: torch.device
) -> list[Score]:
    if has_labels(data):
        return probe_scores(encode, config, data, split, device)
    return imputation_scores(encode, decode, gaps(data, split, device))


def rung_scores(
    encode: Encode,
    decode: Decode,
    look_back: int,
    new_model: NewModel,
    configs: Sequence[Any],
    data: Shards,
    split: Split,
    device: torch.device,
) -> list[Score]:
    """The configurations must share their horizon, and how many earlier steps `encode` uses: `look_back`."""
    scores = patient_scores(encode, decode, configs[0], data, split, device)
    if not has_concepts(data):
        return scores

    def new_encoder(config: Any, seed: int) -> Encode:
        return encoder_of(with_rotation(new_model(config, data, seed).to(device), config, data, device), data)

    sample = rung_sample(look_back, data, split, device)
    estimated = estimates_beside_untrained(encode, sample, new_encoder, configs)
    return [replace(score, metrics=score.metrics | more) for score, more in zip(scores, estimated, strict=True)]
