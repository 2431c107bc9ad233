"""DGP-VAE for one trial, to hold beside the paper. B windows of T steps, D variables, Z channels."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.distributions import MultivariateNormal, kl_divergence
from torch.nn import functional as F

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import Outcome, outcome_of
from medsweep_datasets.icu.static import static_width
from medsweep_datasets.icu.stays import grid_of
from medsweep_models.autoencoding.layers import DenseDecoder, dense_layers, gaussian_nll, initialise
from medsweep_models.autoencoding.model import Autoencoder
from medsweep_models.autoencoding.rotation import Rotation
from medsweep_models.dgpvae.config import BaseConfig
from medsweep_models.dgpvae.outcome import outcome_nll
from medsweep_models.dgpvae.posterior import banded_gaussian, paper_bands, signed_bands
from medsweep_models.dgpvae.prior import prior_covariance
from medsweep_models.icu.windows import window_of


def time_padding(config: BaseConfig) -> tuple[int, int]:
    """How many steps the convolution looks back and ahead."""
    ahead = config.conv_width // 2 * config.look_ahead
    return config.conv_width - 1 - ahead, ahead


def trained_reach(config: BaseConfig, window: int) -> tuple[int, int]:
    """The part of that which training meets. Taps a whole window away see only padding, and stay random."""
    back, ahead = time_padding(config)
    return min(back, window - 1), min(ahead, window - 1)


def causal_filters(weight: Tensor, config: BaseConfig, window: int) -> Tensor:
    """The convolution's trained taps, with the present step held in place of later ones: (..., W) -> (..., back + 1).

    Gaps in the data are filled so too, so the encoder meets inputs like those that it trained on.
    """
    now, (back, ahead) = time_padding(config)[0], trained_reach(config, window)
    return torch.cat([weight[..., now - back : now], weight[..., now : now + ahead + 1].sum(-1, keepdim=True)], -1)


class Encoder(nn.Module):
    """A linear convolution over time, then dense layers at each step.

    A step's input starts with its D values. As far as the configuration asks for them, D flags of what was measured
    follow, and then `static` columns.
    """

    def __init__(self, config: BaseConfig, variables: int, front_end: nn.Module | None = None, static: int = 0) -> None:
        super().__init__()
        self.front_end = front_end or nn.Identity()
        self.padding = time_padding(config)
        self.conv = nn.Conv1d(variables * (1 + config.sees_mask), config.conv_channels, config.conv_width)
        self.static = nn.Linear(static, config.conv_channels) if static and config.sees_static else None
        self.dense = dense_layers([config.conv_channels, *config.encoder_widths])
        # The paper's one layer of 3Z outputs, in two parts so that the mean can be used alone.
        self.mean = nn.Linear(config.encoder_widths[-1], config.latent_dim)
        self.bands = nn.Linear(config.encoder_widths[-1], 2 * config.latent_dim)

    def hidden(self, x: Tensor) -> Tensor:
        hidden = self.conv(F.pad(self.front_end(x)[..., : self.conv.in_channels].mT, self.padding)).mT
        if self.static:
            hidden = hidden + self.static(x[..., -self.static.in_features :])
        for layer in self.dense:
            hidden = layer(hidden).relu()
        return hidden

    def forward(self, x: Tensor) -> Tensor:
        """The representation, which is the posterior mean: (B, T, D) -> (B, T, Z)."""
        return self.mean(self.hidden(x))


class DGPVAE(Autoencoder):
    encoder: Encoder
    prior_factor: Tensor

    def __init__(
        self,
        config: BaseConfig,
        variables: int,
        window: int,
        seed: int = 0,
        front_end: nn.Module | None = None,
        static: int = 0,
        outcome: Outcome | None = None,
    ) -> None:
        super().__init__()
        self.config, self.outcome = config, outcome
        self.encoder = Encoder(config, variables, front_end, static)
        self.decoder = DenseDecoder([config.latent_dim, *config.decoder_widths, variables])
        self.outcome_head = nn.Linear(config.latent_dim, 2) if outcome and config.outcome_weight else None
        self.takes_context = config.sees_mask or bool(self.encoder.static or self.outcome_head)
        self.example_steps, self.noise_channels = window, config.latent_dim
        self.reach, self.gradient_clip = trained_reach(config, window), config.gradient_clip
        factor = torch.linalg.cholesky(prior_covariance(config, window))
        self.register_buffer("prior_factor", factor.float(), persistent=False)
        initialise(self, seed, heads=(self.encoder.mean, self.encoder.bands))

    def causal_encoder(self) -> Encoder:
        """A copy of the encoder as it is now, with zeros for all but its `causal_filters`."""
        encoder = deepcopy(self.encoder)
        filters = causal_filters(self.encoder.conv.weight.detach(), self.config, self.example_steps)
        back, ahead = encoder.padding
        encoder.conv.weight = nn.Parameter(F.pad(filters, (back - self.reach[0], ahead)))
        return encoder

    @torch.no_grad()
    def rotate(self, rotation: Rotation) -> None:
        last, first = self.encoder.mean, self.decoder.dense[0]
        assert isinstance(first, nn.Linear)
        matrix, centre = (torch.tensor(own, device=last.weight.device) for own in (rotation.matrix, rotation.centre))
        last.weight.copy_(matrix @ last.weight.double())
        last.bias.copy_(matrix @ (last.bias - centre))
        first.bias.add_(first.weight.double() @ centre)
        first.weight.copy_(first.weight.double() @ matrix.inverse())

    def prior(self) -> MultivariateNormal:
        """p(z_j) = N(0, K_j)"""
        zeros = torch.zeros_like(self.prior_factor[..., 0])
        return MultivariateNormal(zeros, scale_tril=self.prior_factor, validate_args=False)

    def posterior(self, x: Tensor) -> MultivariateNormal:
        """q(z_j | x): (B, Z) independent Gaussians over T steps."""
        hidden = self.encoder.hidden(x)
        outputs = self.encoder.bands(hidden).mT
        return banded_gaussian(self.encoder.mean(hidden).mT, *self.bands(outputs[:, 0::2], outputs[:, 1::2]))

    def bands(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return signed_bands(a, b) if self.config.posterior == "signed" else paper_bands(a, b)

    def generate(self, z: Tensor) -> Tensor:
        return self.decoder(z)

    def nll(self, x: Tensor, z: Tensor, observed: Tensor | None) -> Tensor:
        return gaussian_nll(x, self.generate(z), observed)

    def forward(
        self,
        x: Tensor,
        observed: Tensor | None,
        noise: Tensor,
        inputs: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """loss = NLL + β·Σ_j KL(q(z_j | x) ‖ p(z_j)), summed over a window and averaged over the batch.

        x and observed are (B, T, D); noise is (B, Z, T), standard normal. `inputs` are the encoder's, if they are more
        than x. With an outcome head, the loss gains `outcome_weight` times its NLL of the labels (B, T).
        """
        posterior = self.posterior(x if inputs is None else inputs)
        z = posterior.mean + (posterior.scale_tril @ noise[..., None])[..., 0]
        nll = self.nll(x, z.mT, observed).mean()
        kl = kl_divergence(posterior, self.prior()).sum(1).mean()
        terms = {"nll": nll, "kl": kl, "loss": nll + self.config.beta * kl}
        if self.outcome_head:
            assert self.outcome and labels is not None
            level, present = self.outcome_head(posterior.mean.mT).permute(2, 1, 0)
            terms["outcome_nll"] = outcome_nll(level, present, labels.T, self.outcome.kind == "binary")
            terms["loss"] = terms["loss"] + self.config.outcome_weight * terms["outcome_nll"]
        return terms


def new_icu_model(config: BaseConfig, data: Shards, seed: int) -> DGPVAE:
    variables, window = len(grid_of(data).variables), window_of(config, data)
    return DGPVAE(config, variables, window, seed, None, static_width(data.manifest), outcome_of(data.manifest))
