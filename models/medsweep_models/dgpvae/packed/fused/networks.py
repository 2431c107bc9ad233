"""A layer's bias and ReLU, and going back the ReLU's gate and the bias's gradient, inside its matrix product."""

from itertools import chain
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.dgpvae.packed.networks import Layer

# The largest tile's outputs, columns and inputs. Float32 is multiplied exactly, which leaves the tensor cores out.
_TILE = {torch.bfloat16: (128, 128, 64), torch.float32: (64, 64, 16)}
# Told of no limit on registers, the assembler may spill a few to fit more blocks at once.
_LAUNCH = {"num_warps": 4, "num_stages": 3, "maxnreg": 255}
_LEAST_SIDE = 16
_ROW_ALIGNMENT = 8


def run(layers: list[Layer], x: Tensor) -> Tensor:
    return _Network.apply(x, *chain.from_iterable(layers))


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases, inputs = [_aligned(weight, x.dtype) for weight in parameters[::2]], parameters[1::2], []
        for number, (weight, bias) in enumerate(zip(weights, biases, strict=True), start=1):
            inputs.append(x)
            x, _ = _multiply(weight, x, bias=bias, relu=number < len(weights))
        context.save_for_backward(*weights, *inputs)
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved, gradient = context.saved_tensors, gradient.contiguous()
        inputs = saved[len(saved) // 2 :]
        weights = [padded[..., : x.shape[1]] for padded, x in zip(saved, inputs, strict=False)]
        of_parameters: list[Tensor] = []
        row_sums = gradient
        for number in reversed(range(len(weights))):
            of_parameters[:0] = gradient @ inputs[number].mT, row_sums.sum(2, keepdim=True, dtype=torch.float32)
            if number:
                gradient, row_sums = _multiply(weights[number].mT, gradient, gate=inputs[number])
        return _multiply(weights[0].mT, gradient)[0] if context.needs_input_grad[0] else None, *of_parameters


def _aligned(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """With zeros after a ragged row, which would be loaded a number at a time, and spill the product's registers."""
    slots, outputs, inputs = weight.shape
    if not inputs % _ROW_ALIGNMENT:
        return weight.to(dtype)
    padded = weight.new_zeros(slots, outputs, inputs + -inputs % _ROW_ALIGNMENT, dtype=dtype)
    padded[..., :inputs] = weight
    return padded


def _multiply(
    weight: Tensor, x: Tensor, bias: Tensor | None = None, relu: bool = False, gate: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """weight @ x. With a gate it is zero where that is not positive, and each tile's sum of each row comes with it."""
    (slots, outputs, padded_inputs), (inputs, columns) = weight.shape, x.shape[1:]
    sizes = outputs, columns, inputs
    tile = [
        min(max(_LEAST_SIDE, triton.next_power_of_2(size)), most)
        for size, most in zip(sizes, _TILE[x.dtype], strict=True)
    ]
    grid = triton.cdiv(outputs, tile[0]), triton.cdiv(columns, tile[1]), slots
    out, row_sums = x.new_empty(slots, outputs, columns), x.new_empty(slots, outputs, grid[1], dtype=torch.float32)
    layout = *weight.stride(), 0 if bias is None else bias.stride(0), padded_inputs
    _product[grid](weight, x, bias, gate, out, row_sums, *layout, *sizes, *tile, relu, **_LAUNCH)
    return out, row_sums


@triton.jit
def _product(
    weight: tl.tensor,
    x: tl.tensor,
    bias: tl.tensor,
    gate: tl.tensor,
    out: tl.tensor,
    row_sums: tl.tensor,
    SLOT_STRIDE: tl.constexpr,
    OUTPUT_STRIDE: tl.constexpr,
    INPUT_STRIDE: tl.constexpr,
    BIAS_STRIDE: tl.constexpr,
    PADDED_INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    COLUMNS: tl.constexpr,
    INPUTS: tl.constexpr,
    TILE_OUTPUTS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
    TILE_INPUTS: tl.constexpr,
    RELU: tl.constexpr,
) -> None:
    slot = tl.program_id(2).to(tl.int64)
    rows = tl.program_id(0) * TILE_OUTPUTS + tl.arange(0, TILE_OUTPUTS)
    row, column = rows[:, None], tl.program_id(1) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)[None, :]
    weight, x = weight + slot * SLOT_STRIDE, x + slot * INPUTS * COLUMNS

    total = tl.zeros((TILE_OUTPUTS, TILE_COLUMNS), tl.float32)
    for first in range(0, INPUTS, TILE_INPUTS):
        inner = first + tl.arange(0, TILE_INPUTS)
        across, down = inner[None, :], inner[:, None]
        is_stored = (row < OUTPUTS) & (across < PADDED_INPUTS)
        left = tl.load(weight + row * OUTPUT_STRIDE + across * INPUT_STRIDE, is_stored, 0.0)
        right = tl.load(x + down * COLUMNS + column, (down < INPUTS) & (column < COLUMNS), 0.0)
        total = tl.dot(left, right, total, input_precision="ieee")

    start, at, inside = slot * OUTPUTS * COLUMNS, row * COLUMNS + column, (row < OUTPUTS) & (column < COLUMNS)
    if bias is not None:
        total += tl.load(bias + slot * BIAS_STRIDE + row, row < OUTPUTS, 0.0)
    if RELU:
        total = tl.where(total < 0, 0.0, total)  # tl.maximum would hide a NaN
    result = total.to(out.dtype.element_ty)
    if gate is not None:
        result = tl.where(tl.load(gate + start + at, inside, 0.0) <= 0, 0.0, result)
        sums_at = (slot * OUTPUTS + rows) * tl.num_programs(1) + tl.program_id(1)
        tl.store(row_sums + sums_at, tl.sum(result.to(tl.float32), 1), rows < OUTPUTS)
    tl.store(out + start + at, result, inside)
