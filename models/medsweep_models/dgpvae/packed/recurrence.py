"""The posterior's sample and KL without a T × T solve.

With ρ_t = -u_(t-1) / d_t and Wᵀ W = K⁻¹, the noise y = L ε and each column G_s / d_s of W L follow from a neighbour:

    y_t = ρ_t y_(t-1) + ε_t / d_t        G_s = ρ_(s+1) G_(s+1) + W_s

    KL = (Σ_s |G_s|² / d_s² + |W m|² - T + ln det K + 2 Σ_t ln d_t) / 2

The first sum is tr(K⁻¹ L Lᵀ). Its slope by ρ_s is 2 H_(s-1) · G_s, where H_s = ρ_s H_(s-1) + G_s / d_s².
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Prior(NamedTuple):
    """What the KL needs of K. K⁻¹ itself, rounded to float32, would be wrong by 0.1% for a smooth path."""

    whitening: Tensor  # (..., T, T): W, which is lower triangular
    log_det: Tensor  # (...)

    @classmethod
    def of(cls, covariance: Tensor) -> "Prior":
        factor = torch.linalg.cholesky(covariance)
        return cls(torch.linalg.inv(factor).float(), 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1).float())


def posterior(outputs: Tensor, noise: Tensor, signed: Tensor, mask: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    """From the encoder's outputs (K, 3Z, T·B): z (K, Z, T·B) in their precision, and the batch's mean KL (K,).

    The noise is (K, Z, T, B). The mask (K, Z) is zero for the channels that pad a smaller model.
    """
    latents, steps = noise.shape[1:3]
    mean, paired = outputs.float().unflatten(2, (steps, -1)).split([latents, 2 * latents], dim=1)
    a, b = paired.unflatten(1, (-1, 2)).unbind(2)
    z, channel_kl = sample_and_kl(mean, *_bands(a, b, signed), noise, prior)
    return (z.flatten(2) * mask[..., None]).to(outputs.dtype), (channel_kl * mask).sum(1)


def sample_and_kl(mean: Tensor, diagonal: Tensor, carry: Tensor, noise: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    """z (K, Z, T, B), and each channel's KL averaged over the batch (K, Z). carry is ρ."""
    (steps, batch), spread = mean.shape[2:], diagonal.reciprocal()
    trace = _Trace.apply(carry, spread.square(), prior.whitening)
    twice = (trace + (prior.whitening @ mean).square() + 2 * diagonal.log()).sum((2, 3))
    return mean + _Offsets.apply(carry, noise * spread), (twice / batch - steps + prior.log_det) / 2


def _bands(a: Tensor, b: Tensor, signed: Tensor) -> tuple[Tensor, Tensor]:
    """d and ρ_1.., by each slot's own posterior: (K, Z, T, B) twice, (K,) -> (K, Z, T, B), (K, Z, T-1, B)."""
    signed, b = signed[:, None, None, None], b[:, :, :-1]
    diagonal = 1 + torch.where(signed, F.softplus(a), a.sigmoid())
    return diagonal, torch.where(signed, b.tanh(), -b.sigmoid() / diagonal[:, :, 1:])


# Both loops have their own gradients, since autograd would spend longer on its records than on the sums.
class _Offsets(torch.autograd.Function):
    """y, from ρ and ε / d."""

    @staticmethod
    def forward(context: Any, carry: Tensor, shocks: Tensor) -> Tensor:
        offsets = shocks.clone()
        _accumulate(offsets.unbind(2), carry.unbind(2))
        context.save_for_backward(carry, offsets)
        return offsets

    @staticmethod
    def backward(context: Any, of_offsets: Tensor) -> tuple[Tensor, Tensor]:
        (carry, offsets), of_shocks = context.saved_tensors, of_offsets.clone()
        _accumulate(of_shocks.unbind(2)[::-1], carry.unbind(2)[::-1])
        return of_shocks[:, :, 1:] * offsets[:, :, :-1], of_shocks


class _Trace(torch.autograd.Function):
    """|G_s|² / d_s² (K, Z, T, B), from ρ, 1 / d² and W. Only G_s's rows from s on are not zero."""

    @staticmethod
    def forward(context: Any, carry: Tensor, variance: Tensor, whitening: Tensor) -> Tensor:
        steps, rhos = variance.shape[2], carry.unbind(2)
        w = whitening.permute(3, 2, 0, 1)[..., None].contiguous()  # (s, rows, K, Z, 1)
        columns = [w[s, s:].expand(-1, -1, -1, variance.shape[3]).clone() for s in range(steps)]
        for s in reversed(range(steps - 1)):
            columns[s][1:].addcmul_(rhos[s], columns[s + 1])
        lengths = torch.stack([column.square().sum(0) for column in columns], dim=2)
        context.columns = columns
        context.save_for_backward(carry, variance, lengths)
        return lengths * variance

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        carry, variance, lengths = context.saved_tensors
        weights, (first, *columns), slopes = (gradient * variance).unbind(2), context.columns, []
        h = first * weights[0]
        for rho, weight, column in zip(carry.unbind(2), weights[1:], columns, strict=True):
            h = h[1:]
            slopes.append((h * column).sum(0))
            h.mul_(rho).addcmul_(weight, column)
        return 2 * torch.stack(slopes, dim=2), gradient * lengths, None


def _accumulate(steps: tuple[Tensor, ...], carry: tuple[Tensor, ...]) -> None:
    for earlier, later, rho in zip(steps, steps[1:], carry, strict=False):
        later.addcmul_(rho, earlier)
