import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.training.stacked_adam import BETAS, EPSILON, Scales

_BLOCK = 2048


def update(weights: Tensor, first: Tensor, second: Tensor, gradient: Tensor, scales: Scales) -> None:
    slots, size = weights.shape
    grid = triton.cdiv(size, _BLOCK), slots
    _update[grid](weights, first, second, gradient.contiguous(), *scales, size, *BETAS, EPSILON, _BLOCK)


@triton.jit
def _update(
    weights: tl.tensor,
    firsts: tl.tensor,
    seconds: tl.tensor,
    gradients: tl.tensor,
    gradient_scales: tl.tensor,
    step_sizes: tl.tensor,
    root_debiases: tl.tensor,
    SIZE: tl.constexpr,
    BETA_1: tl.constexpr,
    BETA_2: tl.constexpr,
    EPSILON: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    slot = tl.program_id(1).to(tl.int64)
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at, inside = slot * SIZE + column, column < SIZE
    gradient = tl.load(gradients + at, inside) * tl.load(gradient_scales + slot)
    first = tl.load(firsts + at, inside)
    first += (1 - BETA_1) * (gradient - first)
    second = BETA_2 * tl.load(seconds + at, inside) + (1 - BETA_2) * gradient * gradient
    denominator = tl.sqrt(second) / tl.load(root_debiases + slot) + EPSILON
    tl.store(weights + at, tl.load(weights + at, inside) - tl.load(step_sizes + slot) * first / denominator, inside)
    tl.store(firsts + at, first, inside)
    tl.store(seconds + at, second, inside)
