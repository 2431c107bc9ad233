"""What a trial asks of an autoencoder. B windows of T steps, Z channels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_models.autoencoding.rotation import Rotation


class Autoencoder(nn.Module):
    """`model(x, observed, noise)` gives the loss terms. Each whose name ends in "loss" is minimised.

    x is (B, T, ...), `observed` its mask or None, and noise (B, noise_channels, T), standard normal.
    """

    encoder: nn.Module  # the representation, which is the posterior mean: (B, T, ...) -> (B, T, Z)
    example_steps: int  # T in training
    noise_channels: int
    reach: tuple[int, int] = (0, 0)  # how many steps the encoder looks back and ahead
    gradient_clip: float | None = None
    # Whether, on ICU data, its encoder takes all of `step_inputs`, and training also gives it those and the labels.
    takes_context = False

    def causal_encoder(self) -> nn.Module:
        """The encoder for whole stays: (N, T, D) -> (N, T, Z), at any T.

        Step t uses only steps t - reach[0] to t, with zeros before the first. A model that looks ahead overrides it.
        """
        if self.reach[1]:
            raise NotImplementedError(f"{type(self).__name__} looks ahead, so it needs a causal_encoder of its own.")
        return self.encoder

    def generate(self, z: Tensor) -> Tensor:
        """The likelihood's mean: (B, T, Z) -> (B, T, ...)."""
        raise NotImplementedError

    def rotate(self, rotation: Rotation) -> None:
        """Fold it into the weights, so that the encoder gives the new channels and `generate` takes them."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For Adam."""
        return [{"params": self.parameters()}]


NewModel = Callable[[Any, Shards, int], Autoencoder]  # from a configuration, the data and a seed
Encode = Callable[[Tensor], Tensor]  # (N, T, ...) -> (models, N, T, Z)


def alone(encoder: nn.Module) -> Encode:
    return torch.no_grad()(lambda windows: encoder(windows)[None])
