"""DGP-VAE for one trial, to hold beside the paper. B windows of T steps, D variables, Z channels."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.distributions import MultivariateNormal, kl_divergence
from torch.nn import functional as F

from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.posterior import banded_gaussian, paper_bands, signed_bands
from medsweep_models.dgpvae.prior import prior_covariance


def time_padding(conv_width: int) -> tuple[int, int]:
    """How many steps the convolution looks back and ahead."""
    return (conv_width - 1) // 2, conv_width // 2


class Encoder(nn.Module):
    """A linear convolution over time, then dense layers at each step."""

    def __init__(self, config: Config, variables: int) -> None:
        super().__init__()
        self.padding = time_padding(config.conv_width)
        self.conv = nn.Conv1d(variables, config.conv_channels, config.conv_width)
        self.dense = _dense_layers([config.conv_channels, *config.encoder_widths])
        # The paper's one layer of 3Z outputs, in two parts so that the mean can be used alone.
        self.mean = nn.Linear(config.encoder_widths[-1], config.latent_dim)
        self.bands = nn.Linear(config.encoder_widths[-1], 2 * config.latent_dim)

    def hidden(self, x: Tensor) -> Tensor:
        hidden = self.conv(F.pad(x.mT, self.padding)).mT
        for layer in self.dense:
            hidden = layer(hidden).relu()
        return hidden

    def forward(self, x: Tensor) -> Tensor:
        """The representation, which is the posterior mean: (B, T, D) -> (B, T, Z)."""
        return self.mean(self.hidden(x))


class Decoder(nn.Module):
    def __init__(self, config: Config, variables: int) -> None:
        super().__init__()
        self.dense = _dense_layers([config.latent_dim, *config.decoder_widths])
        self.output = nn.Linear(config.decoder_widths[-1], variables)

    def forward(self, z: Tensor) -> Tensor:
        """(B, T, Z) -> (B, T, D), each step alone."""
        for layer in self.dense:
            z = layer(z).relu()
        return self.output(z)


class DGPVAE(nn.Module):
    prior_factor: Tensor

    def __init__(self, config: Config, variables: int, window: int, seed: int = 0) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config, variables)
        self.decoder = Decoder(config, variables)
        factor = torch.linalg.cholesky(prior_covariance(config, window))
        self.register_buffer("prior_factor", factor.float(), persistent=False)
        self._initialise(torch.Generator().manual_seed(seed))

    def prior(self) -> MultivariateNormal:
        """p(z_j) = N(0, K_j)"""
        zeros = torch.zeros_like(self.prior_factor[..., 0])
        return MultivariateNormal(zeros, scale_tril=self.prior_factor, validate_args=False)

    def posterior(self, x: Tensor) -> MultivariateNormal:
        """q(z_j | x): (B, Z) independent Gaussians over T steps."""
        hidden = self.encoder.hidden(x)
        outputs = self.encoder.bands(hidden).mT
        bands = signed_bands if self.config.posterior == "signed" else paper_bands
        return banded_gaussian(self.encoder.mean(hidden).mT, *bands(outputs[:, 0::2], outputs[:, 1::2]))

    def forward(self, x: Tensor, observed: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """loss = NLL + β·Σ_j KL(q(z_j | x) ‖ p(z_j)), summed over a window and averaged over the batch.

        x and observed are (B, T, D); noise is (B, Z, T), standard normal.
        """
        posterior = self.posterior(x)
        z = posterior.mean + (posterior.scale_tril @ noise[..., None])[..., 0]
        cell_nll = ((x - self.decoder(z.mT)) ** 2 + math.log(2 * math.pi)) / 2
        if self.config.skip_unobserved:
            cell_nll = cell_nll * observed
        nll = cell_nll.sum((1, 2)).mean()
        kl = kl_divergence(posterior, self.prior()).sum(1).mean()
        return {"nll": nll, "kl": kl, "loss": nll + self.config.beta * kl}

    def _initialise(self, generator: torch.Generator) -> None:
        """Glorot-uniform weights and zero biases, with the two heads scaled as the one layer that they are."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv1d):
                outputs, inputs = layer.weight.shape[:2]
                is_head = layer in (self.encoder.mean, self.encoder.bands)
                gain = math.sqrt((inputs + outputs) / (inputs + 3 * self.config.latent_dim)) if is_head else 1
                nn.init.xavier_uniform_(layer.weight, gain, generator)
                assert layer.bias is not None
                nn.init.zeros_(layer.bias)


def _dense_layers(widths: Sequence[int]) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
