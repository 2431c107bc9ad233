from functools import cached_property

import torch
from torch import Tensor

from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Autoencoder, Encode
from medsweep_models.autoencoding.trial import AutoencoderTrial
from medsweep_models.icu.channels import encoder_of, with_rotation
from medsweep_models.icu.scores import rung_scores
from medsweep_models.icu.windows import TrainingWindows
from medsweep_models.protocols.trial import Score


class IcuTrial(AutoencoderTrial):
    @cached_property
    def windows(self) -> TrainingWindows:
        return self.data.cached(TrainingWindows, self.model.example_steps, self.device)

    def examples(self, keys: Tensor) -> tuple[Tensor | None, ...]:
        values, observed = self.windows.draw(keys)
        counted = observed if self.config.skip_unobserved else None
        if not self.model.takes_context:
            return values, counted
        static = self.windows.static(keys)[:, None].expand(-1, values.shape[1], -1)
        return values, counted, torch.cat([values, observed, static], dim=-1), self.windows.labels(keys)

    def served(self) -> Autoencoder:
        """The model as it is scored and registered: with its channels rotated."""
        return with_rotation(self.model, self.config, self.data, self.device)

    def encoder(self) -> Encode:
        """That model's causal encoder, for stays as `step_inputs` gives them."""
        return encoder_of(self.served(), self.data)

    def score(self, split: Split) -> Score:
        model = self.served()
        encode, back = encoder_of(model, self.data), model.reach[0]
        return rung_scores(encode, model.generate, back, self.new_model, [self.config], self.data, split, self.device)[
            0
        ]
