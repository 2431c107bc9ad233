"""What the probe finds with no training at all."""

import torch

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.mortality import mortality_scores
from medsweep_models.dgpvae.trial import PlainTrial
from medsweep_models.protocols.trial import Score


def untrained_encoder(config: Config, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    return PlainTrial(config, data, seed, device).score(split)


def raw_inputs(config: Config, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
    (score,) = mortality_scores(lambda windows: windows[None], config, data, split, device)
    return score
