"""The hashes of `training/hashed_draws.py`, bit for bit, and the windows that they pick."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import time_padding
from medsweep_models.icu.windows import TrainingWindows

_BLOCK = 1024
_EXAMPLES, _VARIABLES = 64, 32  # in a tile of a window's step


def example_keys(seeds: Tensor, steps: Tensor, batch_size: int) -> Tensor:
    keys = seeds.new_empty(len(seeds), batch_size)
    _keys[triton.cdiv(batch_size, _BLOCK), len(seeds)](seeds, steps, keys, batch_size, _BLOCK)
    return keys


def standard_normal(keys: Tensor, channels: int, steps: int) -> Tensor:
    slots, batch = keys.shape
    uniform = torch.empty(slots, channels, steps, batch, device=keys.device)
    _uniform[triton.cdiv(channels * steps * batch, _BLOCK), slots](keys, uniform, channels * steps, batch, _BLOCK)
    return uniform.erfinv_().mul_(math.sqrt(2))


def inputs(windows: TrainingWindows, keys: Tensor, config: Config, dtype: torch.dtype) -> tuple[Tensor, ...]:
    (slots, batch), steps, variables, width = keys.shape, windows.window, windows.variables, config.conv_width
    convolved = variables * (1 + config.sees_mask) * width
    rows = convolved + windows.static_width * config.sees_static
    patches = keys.new_empty(slots, rows, steps * batch, dtype=dtype)
    x, observed = (table.new_empty(slots, variables, steps * batch) for table in windows.tables)
    grid = triton.cdiv(batch, _EXAMPLES) * triton.cdiv(variables, _VARIABLES), steps + width - 1, slots
    sizes = variables, steps, batch, width, time_padding(config)[0], rows, config.sees_mask
    picked = keys, len(windows.starts)
    _gather[grid](*picked, windows.starts, *windows.tables, patches, x, observed, *sizes, _VARIABLES, _EXAMPLES)
    if rows > convolved:
        grid, columns = (triton.cdiv(batch, _EXAMPLES), rows - convolved, slots), windows.static_width
        _static[grid](*picked, windows.owners, windows.static_table, patches, columns, steps, batch, rows, _EXAMPLES)
    return patches, x, observed


@triton.jit
def _mix(x: tl.tensor) -> tl.tensor:
    x = x.to(tl.uint32)
    x = (x ^ x >> 16) * 0x21F0AAAD
    x = (x ^ x >> 15) * 0x735A2D97
    return x ^ x >> 15


@triton.jit
def _keys(seeds: tl.tensor, steps: tl.tensor, keys: tl.tensor, B: tl.constexpr, BLOCK: tl.constexpr) -> None:
    slot, example = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    batch = _mix(_mix(tl.load(seeds + slot)) ^ _mix(tl.load(steps + slot) + 1) >> 1)
    tl.store(keys + slot * B + example, _mix(batch ^ _mix(example + 1)).to(tl.int64), example < B)


@triton.jit
def _uniform(keys: tl.tensor, out: tl.tensor, CELLS: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr) -> None:
    slot, at = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    bits = _mix(tl.load(keys + slot * B + at % B).to(tl.uint32) ^ _mix(at // B + 1)) >> 9
    tl.store(out + slot * CELLS * B + at, (bits.to(tl.float32) + 0.5) * (1 / 2**22) - 1, at < CELLS * B)


@triton.jit
def _gather(
    keys: tl.tensor,
    windows: tl.tensor,
    starts: tl.tensor,
    all_values: tl.tensor,
    all_observed: tl.tensor,
    patches: tl.tensor,
    x: tl.tensor,
    observed: tl.tensor,
    D: tl.constexpr,
    T: tl.constexpr,
    B: tl.constexpr,
    W: tl.constexpr,
    BACK: tl.constexpr,
    ROWS: tl.constexpr,
    WITH_MASK: tl.constexpr,
    VARIABLES: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    """Reads one step of the padded windows, and writes it into each patch that sees it."""
    tile, padded, slot = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    variable = tile % tl.cdiv(D, VARIABLES) * VARIABLES + tl.arange(0, VARIABLES)[:, None]
    example = tile // tl.cdiv(D, VARIABLES) * EXAMPLES + tl.arange(0, EXAMPLES)[None, :]
    step, inside, row = padded - BACK, (variable < D) & (example < B), slot * D + variable

    values, flags = tl.zeros((VARIABLES, EXAMPLES), tl.float32), tl.zeros((VARIABLES, EXAMPLES), tl.float32)
    if (step >= 0) & (step < T):
        window = tl.load(keys + slot * B + example, example < B, 0) % windows
        source = (tl.load(starts + window) + step) * D + variable
        values, at = tl.load(all_values + source, inside, 0.0), (row * T + step) * B + example
        is_observed = tl.load(all_observed + source, inside, 0)
        flags = is_observed.to(tl.float32)
        tl.store(x + at, values, inside)
        tl.store(observed + at, is_observed, inside)
    for tap in range(W):
        seen_from = padded - tap
        if (seen_from >= 0) & (seen_from < T):
            target = patches + ((slot * ROWS + variable * W + tap) * T + seen_from) * B + example
            tl.store(target, values, inside)
            if WITH_MASK:
                tl.store(target + D * W * T * B, flags, inside)


@triton.jit
def _static(
    keys: tl.tensor,
    windows: tl.tensor,
    owners: tl.tensor,
    table: tl.tensor,
    patches: tl.tensor,
    COLUMNS: tl.constexpr,
    T: tl.constexpr,
    B: tl.constexpr,
    ROWS: tl.constexpr,
    EXAMPLES: tl.constexpr,
) -> None:
    """Writes one static input at every step. They are the patches' last rows."""
    column, slot = tl.program_id(1), tl.program_id(2).to(tl.int64)
    example = tl.program_id(0) * EXAMPLES + tl.arange(0, EXAMPLES)
    stay = tl.load(owners + tl.load(keys + slot * B + example, example < B, 0) % windows)
    values = tl.load(table + stay * COLUMNS + column)
    for t in range(T):
        tl.store(patches + (((slot + 1) * ROWS - COLUMNS + column) * T + t) * B + example, values, example < B)
