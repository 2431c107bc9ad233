"""A step's random numbers. They follow from the seed and the step, so the sampler's whole state is the step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from medsweep_models.training.replicas import Replicas


@dataclass(frozen=True)
class Draws:
    """Every replica draws for all `examples` and keeps its share, so a batch is the same on any number of them."""

    generator: torch.Generator
    examples: int
    replicas: Replicas

    @classmethod
    def of_step(cls, seed: int, step: int, examples: int, replicas: Replicas, device: torch.device) -> "Draws":
        (state,) = np.random.SeedSequence([seed, step]).generate_state(1, np.uint64).tolist()
        return cls(torch.Generator(device).manual_seed(state), examples, replicas)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.replicas.share(self._empty(shape).uniform_(low, high, generator=self.generator))

    def normal(self, *shape: int) -> Tensor:
        return self.replicas.share(self._empty(shape).normal_(generator=self.generator))

    def below(self, limit: int | Tensor) -> Tensor:
        """Whole numbers from 0."""
        return (self.uniform(0, 1).double() * limit).long()

    def chance(self, probability: float) -> Tensor:
        """(examples, 1, 1, 1), to choose between images."""
        return self.uniform(0, 1, 1, 1, 1) < probability

    def _empty(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(self.examples, *shape, device=self.generator.device)
