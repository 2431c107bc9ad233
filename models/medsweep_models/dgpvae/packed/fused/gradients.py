"""The parameters' gradients as one row, its norm and Adam's scales, in two launches."""

import math
from collections.abc import Sequence
from itertools import accumulate

import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.training.stacked_adam import BETAS, Scales

_BLOCK = 2048
_SUMS_AT_ONCE = 128


def joined(
    parts: Sequence[Tensor], size: int, steps: Tensor, rates: Tensor, clips: Tensor
) -> tuple[Tensor, Tensor, Scales]:
    flat = tuple(part.flatten(1) if part[0].is_contiguous() else part.contiguous().flatten(1) for part in parts)
    slots, blocks = len(steps), triton.cdiv(size, _BLOCK)
    gradient, squares = rates.new_empty(slots, size), rates.new_empty(slots, blocks)
    starts = tuple(map(tl.constexpr, accumulate((part.shape[1] for part in flat), initial=0)))
    strides = tuple(tl.constexpr(part.stride(0)) for part in flat)
    _join[blocks, slots](flat, starts, strides, gradient, squares, size, _BLOCK)
    norms, *scales = (rates.new_empty(slots) for _ in range(4))
    _scales[slots,](squares, steps, rates, clips, norms, *scales, blocks, *map(math.log, BETAS), _SUMS_AT_ONCE)
    return gradient, norms, Scales(*scales)


@triton.jit
def _join(
    parts: tl.tuple,
    starts: tl.tuple,
    strides: tl.tuple,
    gradients: tl.tensor,
    squares: tl.tensor,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    first, slot = tl.program_id(0) * BLOCK, tl.program_id(1).to(tl.int64)
    column, gradient = first + tl.arange(0, BLOCK), tl.zeros((BLOCK,), tl.float32)
    for part in tl.static_range(len(parts)):
        if (first < starts[part + 1]) & (first + BLOCK > starts[part]):
            inside = (column >= starts[part]) & (column < starts[part + 1])
            gradient += tl.load(parts[part] + slot * strides[part] + column - starts[part], inside, 0.0)
    tl.store(gradients + slot * SIZE + column, gradient, column < SIZE)
    tl.store(squares + slot * tl.num_programs(0) + tl.program_id(0), tl.sum(gradient * gradient))


@triton.jit
def _scales(
    squares: tl.tensor,
    steps: tl.tensor,
    rates: tl.tensor,
    clips: tl.tensor,
    norms: tl.tensor,
    gradient_scales: tl.tensor,
    step_sizes: tl.tensor,
    root_debiases: tl.tensor,
    BLOCKS: tl.constexpr,
    LOG_BETA_1: tl.constexpr,
    LOG_BETA_2: tl.constexpr,
    AT_ONCE: tl.constexpr,
) -> None:
    slot, sums = tl.program_id(0), tl.zeros((AT_ONCE,), tl.float32)
    for first in range(0, BLOCKS, AT_ONCE):
        block = first + tl.arange(0, AT_ONCE)
        sums += tl.load(squares + slot * BLOCKS + block, block < BLOCKS, 0.0)
    norm, step = tl.sqrt(tl.sum(sums)), tl.load(steps + slot).to(tl.float64)
    scale = tl.load(clips + slot) / (norm + 1e-6)
    tl.store(norms + slot, norm)
    tl.store(gradient_scales + slot, tl.where(scale > 1, 1.0, scale))  # tl.minimum would hide a NaN
    tl.store(step_sizes + slot, tl.load(rates + slot) / (1 - tl.exp(step * LOG_BETA_1)).to(tl.float32))
    tl.store(root_debiases + slot, tl.sqrt((1 - tl.exp(step * LOG_BETA_2)).to(tl.float32)))
