from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.dgpvae.packed.operations import LOG_TWO_PI

_BLOCK = 2048


class _Nll(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, decoded: Tensor, x: Tensor, observed: Tensor | None) -> Tensor:
        slots, size = len(x), x[0].numel()
        blocks = triton.cdiv(size, _BLOCK)
        context.errors, sums = torch.empty_like(decoded), x.new_empty(slots, blocks)
        _errors[blocks, slots](decoded, x, observed, context.errors, sums, size, LOG_TWO_PI, _BLOCK)
        return sums.sum(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.errors.mul_(gradient[:, None, None]), None, None


nll = _Nll.apply


@triton.jit
def _errors(
    decoded: tl.tensor,
    x: tl.tensor,
    observed: tl.tensor,
    errors: tl.tensor,
    sums: tl.tensor,
    SIZE: tl.constexpr,
    LOG_TWO_PI: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    block, slot = tl.program_id(0), tl.program_id(1).to(tl.int64)
    cell = block * BLOCK + tl.arange(0, BLOCK)
    at, inside = slot * SIZE + cell, cell < SIZE
    error = tl.load(decoded + at, inside, 0.0).to(tl.float32) - tl.load(x + at, inside, 0.0)
    counts = (inside if observed is None else tl.load(observed + at, inside, 0)).to(tl.float32)
    tl.store(errors + at, error * counts, inside)
    tl.store(sums + slot * tl.num_programs(0) + block, tl.sum((error * error + LOG_TWO_PI) * counts) / 2)
