from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.estimates import ESTIMATE_ROWS, estimates_beside_untrained
from medsweep_models.autoencoding.model import Encode, alone
from medsweep_models.autoencoding.sample import Sample
from medsweep_models.autoencoding.trial import AutoencoderTrial
from medsweep_models.images.library import Library
from medsweep_models.protocols.trial import Score


class ImageTrial(AutoencoderTrial):
    def library(self, split: Split) -> Library:
        return self.data.cached(Library, split, self.device)

    def rung_sample(self, split: Split) -> Sample:
        return self.data.cached(_rung_sample, split, self.config.window, self.device)

    def examples(self, keys: Tensor) -> tuple[Tensor, None]:
        return self.library("train").draw(keys, self.model.example_steps), None

    def score(self, split: Split) -> Score:
        return self.score_of(alone(self.model.encoder), split)

    def score_of(self, encode: Encode, split: Split) -> Score:
        def new_encoder(config: Any, seed: int) -> Encode:
            return alone(self.new_model(config, self.data, seed).encoder.to(self.device))

        return Score(estimates_beside_untrained(encode, self.rung_sample(split), new_encoder, [self.config])[0])


def _rung_sample(data: Shards, split: Split, window: int, device: torch.device) -> Sample:
    return data.cached(Library, split, device).sample(window, ESTIMATE_ROWS)
