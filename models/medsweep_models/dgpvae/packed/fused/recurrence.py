"""A channel's posterior in one kernel each way. In the symbols of `../recurrence.py`, an example's KL has the slopes

by m_s: W_s · W m        by d_s: 1 / d_s - |G_s|² / d_s³        by ρ_s: H_(s-1) · G_s
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.dgpvae.packed.recurrence import Prior

_TILE_CELLS = 512  # steps × examples, which one warp holds in its registers
_EXAMPLES_BACK = 32


def posterior(outputs: Tensor, noise: Tensor, signed: Tensor, mask: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    return _Posterior.apply(outputs, noise, signed, mask, *prior)


class _Posterior(torch.autograd.Function):
    """z and the batch's mean KL. A padded channel only writes its zeros."""

    @staticmethod
    def forward(
        context: Any, outputs: Tensor, noise: Tensor, signed: Tensor, mask: Tensor, whitening: Tensor, log_det: Tensor
    ) -> tuple[Tensor, Tensor]:
        slots, latents, steps, batch = noise.shape
        rows = triton.next_power_of_2(steps)
        examples = max(1, _TILE_CELLS // rows)
        z, shares = outputs.new_empty(slots, latents, steps * batch), noise.new_empty(slots, latents, batch)
        kept, columns = (noise.new_empty(slots, latents, parts, steps, batch) for parts in (4, steps))
        given, sizes = (outputs, noise, signed, mask, kept), (latents, steps, batch)
        grid = triton.cdiv(batch, examples), latents, slots
        _forward[grid](*given, whitening, log_det, columns, z, shares, *sizes, rows, examples, num_warps=1)
        context.save_for_backward(*given)
        return z, shares.sum((1, 2))

    @staticmethod
    def backward(context: Any, of_z: Tensor, of_kl: Tensor) -> tuple[Tensor | None, ...]:
        outputs, noise, *_ = given = context.saved_tensors
        (slots, latents, steps, batch), of_outputs = noise.shape, torch.empty_like(outputs)
        grid = triton.cdiv(batch, _EXAMPLES_BACK), latents, slots
        gradients = of_z.contiguous(), of_kl.contiguous(), of_outputs
        _backward[grid](*given, *gradients, latents, steps, batch, _EXAMPLES_BACK, num_warps=1)
        return of_outputs, None, None, None, None, None


@triton.jit
def _bands(
    a_at: tl.tensor, t: tl.tensor, inside: tl.tensor, signed: tl.tensor, T: tl.constexpr, B: tl.constexpr
) -> Any:
    """d_t and ρ_t, then the sigmoids of a_t and b_(t-1). A channel's b follows its a, and ρ_0 is 0."""
    a = tl.load(a_at + t * B, inside, 0.0).to(tl.float32)
    b = tl.load(a_at + (T + t - 1) * B, inside, 0.0).to(tl.float32)
    softplus, tanh = tl.where(a < 0, 0.0, a) + tl.log(1 + tl.exp(-tl.abs(a))), 2 * tl.sigmoid(2 * b) - 1
    diagonal = 1 + tl.where(signed, softplus, tl.sigmoid(a))
    rho = tl.where(t > 0, tl.where(signed, tanh, -tl.sigmoid(b) / diagonal), 0.0)
    return diagonal, rho, tl.sigmoid(a), tl.sigmoid(b)


@triton.jit
def _forward(
    outputs: tl.tensor,
    noise: tl.tensor,
    signs: tl.tensor,
    mask: tl.tensor,
    kept: tl.tensor,  # y and the three slopes
    whitening: tl.tensor,
    log_dets: tl.tensor,
    columns: tl.tensor,  # each G_s, between the two loops
    z: tl.tensor,
    shares: tl.tensor,  # of the mean KL, for each channel and example
    Z: tl.constexpr,
    T: tl.constexpr,
    B: tl.constexpr,
    ROWS: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    latent, slot = tl.program_id(1), tl.program_id(2).to(tl.int64)
    channel, example = slot * Z + latent, tl.program_id(0) * EXAMPLES + tl.arange(0, EXAMPLES)
    if tl.load(mask + channel) == 0:
        for t in range(T):
            tl.store(z + (channel * T + t) * B + example, 0.0, example < B)
        tl.store(shares + channel * B + example, 0.0, example < B)
        return
    inside, row, signed = example < B, tl.arange(0, ROWS)[:, None], tl.load(signs + slot)
    mean_at = outputs + (3 * slot * Z + latent) * T * B + example
    a_at = mean_at + (Z + latent) * T * B
    w_at, g_at = whitening + (channel * T + row) * T, columns + (channel * T * T + row) * B + example[None, :]
    in_tile = (row < T) & inside[None, :]

    g, white_mean = tl.zeros((ROWS, EXAMPLES), tl.float32), tl.zeros((ROWS, EXAMPLES), tl.float32)
    later_rho = tl.zeros((EXAMPLES,), tl.float32)
    for back in range(T):
        s = T - 1 - back
        w = tl.load(w_at + s, row < T, 0.0)
        g = w + later_rho[None, :] * g
        tl.store(g_at + s * T * B, g, in_tile & (row >= s))
        white_mean += w * tl.load(mean_at + s * B, inside, 0.0).to(tl.float32)[None, :]
        later_rho = _bands(a_at, s, inside, signed, T, B)[1]
    tl.debug_barrier()

    h, y = tl.zeros((ROWS, EXAMPLES), tl.float32), tl.zeros((EXAMPLES,), tl.float32)
    twice = tl.sum(white_mean * white_mean, 0)
    for t in range(T):
        at, kept_at = (channel * T + t) * B + example, kept + (4 * channel * T + t) * B + example
        diagonal, rho, _, _ = _bands(a_at, t, inside, signed, T, B)
        spread, column = 1 / diagonal, tl.load(g_at + t * T * B, in_tile & (row >= t), 0.0)
        y = rho * y + spread * tl.load(noise + at, inside, 0.0)
        share_of_trace = spread * spread * tl.sum(column * column, 0)
        twice += share_of_trace + 2 * tl.log(diagonal)
        tl.store(z + at, tl.load(mean_at + t * B, inside, 0.0).to(tl.float32) + y, inside)
        tl.store(kept_at, y, inside)
        tl.store(kept_at + T * B, tl.sum(tl.load(w_at + t, row < T, 0.0) * white_mean, 0), inside)
        tl.store(kept_at + 2 * T * B, spread * (1 - share_of_trace), inside)
        tl.store(kept_at + 3 * T * B, tl.sum(h * column, 0), inside)
        h = (spread * spread)[None, :] * column + rho[None, :] * h
    tl.store(shares + channel * B + example, (twice - T + tl.load(log_dets + channel)) / (2 * B), inside)


@triton.jit
def _backward(
    outputs: tl.tensor,
    noise: tl.tensor,
    signs: tl.tensor,
    mask: tl.tensor,
    kept: tl.tensor,
    of_z: tl.tensor,
    of_mean_kl: tl.tensor,
    of_outputs: tl.tensor,
    Z: tl.constexpr,
    T: tl.constexpr,
    B: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    latent, slot = tl.program_id(1), tl.program_id(2).to(tl.int64)
    channel, example = slot * Z + latent, tl.program_id(0) * EXAMPLES + tl.arange(0, EXAMPLES)
    inside, signed, of_kl = example < B, tl.load(signs + slot), tl.load(of_mean_kl + slot) / B
    mean_at = (3 * slot * Z + latent) * T * B + example
    a_at = mean_at + (Z + latent) * T * B
    if tl.load(mask + channel) == 0:
        for t in range(T):
            tl.store(of_outputs + mean_at + t * B, 0.0, inside)
            tl.store(of_outputs + a_at + t * B, 0.0, inside)
            tl.store(of_outputs + a_at + (T + t) * B, 0.0, inside)
        return
    tl.store(of_outputs + a_at + (2 * T - 1) * B, 0.0, inside)  # no step follows the last b

    from_later = tl.zeros((EXAMPLES,), tl.float32)
    for back in range(T):
        t = T - 1 - back
        at, kept_at = (channel * T + t) * B + example, kept + (4 * channel * T + t) * B + example
        diagonal, rho, sigmoid_a, sigmoid_b = _bands(outputs + a_at, t, inside, signed, T, B)
        own, has_earlier = tl.load(of_z + at, inside, 0.0).to(tl.float32), example < tl.where(t > 0, B, 0)
        of_y = own + from_later
        of_mean = own + of_kl * tl.load(kept_at + T * B, inside, 0.0)
        of_diagonal = of_kl * tl.load(kept_at + 2 * T * B, inside, 0.0)
        of_diagonal -= of_y * tl.load(noise + at, inside, 0.0) / (diagonal * diagonal)
        of_rho = of_y * tl.load(kept_at - B, has_earlier, 0.0) + of_kl * tl.load(kept_at + 3 * T * B, inside, 0.0)

        of_a = sigmoid_a * tl.where(signed, of_diagonal, (of_diagonal - of_rho * rho / diagonal) * (1 - sigmoid_a))
        of_b = of_rho * tl.where(signed, 1 - rho * rho, rho * (1 - sigmoid_b))
        tl.store(of_outputs + mean_at + t * B, of_mean, inside)
        tl.store(of_outputs + a_at + t * B, of_a, inside)
        tl.store(of_outputs + a_at + (T + t - 1) * B, of_b, has_earlier)
        from_later = rho * of_y
