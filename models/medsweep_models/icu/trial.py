from functools import cached_property

from torch import Tensor

from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import alone
from medsweep_models.autoencoding.trial import AutoencoderTrial
from medsweep_models.icu.scores import rung_scores
from medsweep_models.icu.windows import TrainingWindows
from medsweep_models.protocols.trial import Score


class IcuTrial(AutoencoderTrial):
    @cached_property
    def windows(self) -> TrainingWindows:
        return self.data.cached(TrainingWindows, self.model.example_steps, self.device)

    def examples(self, keys: Tensor) -> tuple[Tensor, Tensor | None]:
        values, observed = self.windows.draw(keys)
        return values, observed if self.config.skip_unobserved else None

    def score(self, split: Split) -> Score:
        encode, decode, back = alone(self.model.causal_encoder()), self.model.generate, self.model.reach[0]
        return rung_scores(encode, decode, back, self.new_model, [self.config], self.data, split, self.device)[0]
