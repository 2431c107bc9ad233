"""The outcome head and its loss in one kernel each way. The symbols are those of `../../outcome.py`."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.dgpvae.packed.networks import Layer
from medsweep_models.icu.windows import TrainingWindows
from medsweep_models.metrics.linear_probe import SHARPNESS

_TILE_CELLS = 1024  # channels × examples
_MOST_EXAMPLES = 32


def head_nll(head: Layer, means: Tensor, windows: TrainingWindows, keys: Tensor) -> Tensor:
    return _HeadNll.apply(*head, means, windows, keys)


class _HeadNll(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, weight: Tensor, bias: Tensor, means: Tensor, windows: TrainingWindows, keys: Tensor
    ) -> Tensor:
        assert windows.outcome
        (slots, batch), latents, per_step = keys.shape, means.shape[1], windows.outcome.per_step
        channels = triton.next_power_of_2(latents)
        examples = min(_MOST_EXAMPLES, max(1, _TILE_CELLS // channels))
        context.grid = grid = triton.cdiv(batch, examples), slots
        context.sizes = sizes = weight.stride(0), means.stride(0), latents, windows.window, batch, channels, examples
        slopes, sums = weight.new_empty(slots, windows.window, batch), weight.new_empty(slots, grid[0])
        labels = keys, windows.starts if per_step else windows.owners, len(windows.starts), windows.label_table
        kind = per_step, windows.outcome.kind == "binary", SHARPNESS
        _head_forward[grid](weight, bias, means, *labels, slopes, sums, bias.stride(0), *kind, *sizes)
        context.save_for_backward(weight, means, slopes)
        return sums.sum(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, means, slopes = context.saved_tensors
        (tiles, slots), latents = context.grid, means.shape[1]
        of_means, shares = means.new_empty(means.shape), weight.new_empty(slots, tiles, 2 * latents + 2)
        tensors = weight, means, slopes, gradient.contiguous(), of_means, shares
        _head_backward[context.grid](*tensors, slopes.shape[1], *context.sizes)
        of_weight, of_bias = shares.sum(1).split([2 * latents, 2], dim=1)
        return of_weight.unflatten(1, (2, latents)), of_bias[..., None], of_means, None, None


@triton.jit
def _head_weights(weights: tl.tensor, latent: tl.tensor, Z: tl.constexpr) -> Any:
    """The weights of the level and of the present."""
    return tl.load(weights + latent, latent < Z, 0.0), tl.load(weights + Z + latent, latent < Z, 0.0)


@triton.jit
def _head_forward(
    weights: tl.tensor,
    biases: tl.tensor,
    means: tl.tensor,
    keys: tl.tensor,
    label_rows: tl.tensor,  # of each window
    windows: tl.tensor,
    labels: tl.tensor,
    slopes: tl.tensor,  # of the loss, by each o_t
    sums: tl.tensor,
    BIAS_STRIDE: tl.constexpr,
    PER_STEP: tl.constexpr,
    IS_BINARY: tl.constexpr,
    SHARPNESS: tl.constexpr,
    WEIGHT_STRIDE: tl.constexpr,
    MEAN_STRIDE: tl.constexpr,
    Z: tl.constexpr,
    T: tl.constexpr,
    B: tl.constexpr,
    CHANNELS: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    slot, example = tl.program_id(1).to(tl.int64), tl.program_id(0) * EXAMPLES + tl.arange(0, EXAMPLES)
    latent, inside = tl.arange(0, CHANNELS)[:, None], example < B
    to_level, to_present = _head_weights(weights + slot * WEIGHT_STRIDE, latent, Z)
    level_bias, present_bias = tl.load(biases + slot * BIAS_STRIDE), tl.load(biases + slot * BIAS_STRIDE + 1)
    label_at = labels + tl.load(label_rows + tl.load(keys + slot * B + example, inside, 0) % windows)
    mean_at, in_tile = means + slot * MEAN_STRIDE + latent * T * B + example[None, :], (latent < Z) & inside[None, :]

    levels, total = tl.zeros((EXAMPLES,), tl.float32), tl.zeros((EXAMPLES,), tl.float32)
    for t in range(T):
        mean = tl.load(mean_at + t * B, in_tile, 0.0).to(tl.float32)
        levels += tl.sum(to_level * mean, 0) + level_bias
        output = levels / (t + 1) + tl.sum(to_present * mean, 0) + present_bias
        label = tl.load(label_at + (t if PER_STEP else 0)).to(tl.float32)
        is_known = inside & (label == label)
        label, share = tl.where(is_known, label, 0.0), is_known.to(tl.float32) / (T * B)
        if IS_BINARY:
            x, target, scale = output, label, 1.0
        else:
            x, target, scale = SHARPNESS * (output - label), 0.5, 1 / SHARPNESS
        total += (tl.where(x < 0, 0.0, x) + tl.log(1 + tl.exp(-tl.abs(x))) - target * x) * share * scale
        tl.store(slopes + (slot * T + t) * B + example, (tl.sigmoid(x) - target) * share, inside)
    tl.store(sums + slot * tl.num_programs(0) + tl.program_id(0), tl.sum(total))


@triton.jit
def _head_backward(
    weights: tl.tensor,
    means: tl.tensor,
    slopes: tl.tensor,
    of_loss: tl.tensor,
    of_means: tl.tensor,
    shares: tl.tensor,  # each tile's, of the weights' and then the biases' gradients
    steps: tl.tensor,  # T. With a constant, the compiler unrolls the loop until it spills.
    WEIGHT_STRIDE: tl.constexpr,
    MEAN_STRIDE: tl.constexpr,
    Z: tl.constexpr,
    T: tl.constexpr,
    B: tl.constexpr,
    CHANNELS: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    slot, example = tl.program_id(1).to(tl.int64), tl.program_id(0) * EXAMPLES + tl.arange(0, EXAMPLES)[None, :]
    latent, scale = tl.arange(0, CHANNELS)[:, None], tl.load(of_loss + slot)
    to_level, to_present = _head_weights(weights + slot * WEIGHT_STRIDE, latent, Z)
    in_tile = (latent < Z) & (example < B)

    of_to_level, of_to_present = tl.zeros((CHANNELS, EXAMPLES), tl.float32), tl.zeros((CHANNELS, EXAMPLES), tl.float32)
    of_level, of_bias = tl.zeros((1, EXAMPLES), tl.float32), tl.zeros((1, EXAMPLES), tl.float32)
    for back in range(steps):
        t = T - 1 - back
        at, of_output = (latent * T + t) * B + example, tl.load(slopes + (slot * T + t) * B + example, example < B, 0.0)
        of_output *= scale
        of_level += of_output / (t + 1)
        mean = tl.load(means + slot * MEAN_STRIDE + at, in_tile, 0.0).to(tl.float32)
        tl.store(of_means + slot * Z * T * B + at, to_level * of_level + to_present * of_output, in_tile)
        of_to_level += of_level * mean
        of_to_present += of_output * mean
        of_bias += of_output
    shares += (slot * tl.num_programs(0) + tl.program_id(0)) * (2 * Z + 2)
    tl.store(shares + latent, tl.sum(of_to_level, 1, keep_dims=True), latent < Z)
    tl.store(shares + Z + latent, tl.sum(of_to_present, 1, keep_dims=True), latent < Z)
    tl.store(shares + 2 * Z + tl.arange(0, 2), tl.sum(of_bias))  # both biases add to every o_t alike
