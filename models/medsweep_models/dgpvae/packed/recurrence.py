"""The posterior's sample and KL without a T × T solve.

With ρ_t = -u_(t-1) / d_t, the noise y = L ε and the covariance S = L Lᵀ follow from the step before:

    y_t = ρ_t y_(t-1) + ε_t / d_t        S[t,t] = ρ_t² S[t-1,t-1] + 1 / d_t²        S[t,s] = ρ_t S[t-1,s]

    KL = (tr(K⁻¹ S) + mᵀ K⁻¹ m - T + ln det K + 2 Σ_t ln d_t) / 2
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Prior(NamedTuple):
    """What the KL needs of K. K⁻¹ itself, rounded to float32, would be wrong by 0.1% for a smooth path."""

    whitening: Tensor  # (..., T, T): W with Wᵀ W = K⁻¹
    trace_weights: Tensor  # (..., T(T+1)/2), in float64: the lower triangle of K⁻¹, doubled off the diagonal
    log_det: Tensor  # (...)

    @classmethod
    def of(cls, covariance: Tensor) -> "Prior":
        steps = covariance.shape[-1]
        factor = torch.linalg.cholesky(covariance)
        whitening = torch.linalg.inv(factor)
        t, s = torch.tril_indices(steps, steps)
        trace_weights = (whitening.mT @ whitening)[..., t, s] * torch.where(t == s, 1, 2)
        return cls(whitening.float(), trace_weights, 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1).float())


def posterior(outputs: Tensor, noise: Tensor, signed: Tensor, mask: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    """From the encoder's outputs (K, 3Z, T·B): z (K, Z, T·B) in their precision, and the batch's mean KL (K,).

    The mask (K, Z) is zero for the channels that pad a smaller model.
    """
    latents, steps = noise.shape[1:3]
    mean, paired = outputs.float().unflatten(2, (steps, -1)).split([latents, 2 * latents], dim=1)
    a, b = paired.unflatten(1, (-1, 2)).unbind(2)
    z, channel_kl = sample_and_kl(mean, *bands(a, b, signed), noise, prior)
    return (z.flatten(2) * mask[..., None]).to(outputs.dtype), (channel_kl * mask).sum(1)


def bands(a: Tensor, b: Tensor, signed: Tensor) -> tuple[Tensor, Tensor]:
    """d and ρ_1.., by each slot's own posterior: (K, Z, T, B) twice, (K,) -> (K, Z, T, B), (K, Z, T-1, B)."""
    signed, b = signed[:, None, None, None], b[:, :, :-1]
    diagonal = 1 + torch.where(signed, F.softplus(a), a.sigmoid())
    return diagonal, torch.where(signed, b.tanh(), -b.sigmoid() / diagonal[:, :, 1:])


def sample_and_kl(mean: Tensor, diagonal: Tensor, carry: Tensor, noise: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    """z (K, Z, T, B), and each channel's KL averaged over the batch (K, Z). carry is ρ."""
    steps, batch = mean.shape[2:]
    spread = diagonal.reciprocal()
    shocks, own_variances = (noise * spread).unbind(2), spread.square().unbind(2)

    offsets, variance = [shocks[0]], own_variances[0]
    row = variance[None]  # S[t, :t+1], with s on the first axis
    row_sums = [row.sum(-1)]
    for rho, shock, own_variance in zip(carry.unbind(2), shocks[1:], own_variances[1:], strict=True):
        offsets.append(torch.addcmul(shock, rho, offsets[-1]))
        variance = torch.addcmul(own_variance, rho * rho, variance)
        row = torch.cat([rho * row, variance[None]])
        row_sums.append(row.sum(-1))

    trace = (prior.trace_weights * torch.cat(row_sums).permute(1, 2, 0)).sum(-1).float()
    distance = ((prior.whitening @ mean).square() + 2 * diagonal.log()).sum((2, 3))
    return mean + torch.stack(offsets, dim=2), ((trace + distance) / batch - steps + prior.log_det) / 2
