"""Batches and noise as hashes of (seed, step, position).

With no generator, a trial draws the same numbers in any slot, at any padding and on any device, all slots
draw in one operation, and a checkpoint needs only the step.
"""

import math

import torch
from torch import Tensor

_LOW_32_BITS = 2**32 - 1


def example_keys(seeds: Tensor, steps: Tensor, batch_size: int) -> Tensor:
    """A random 32-bit key for each example of each trial's batch: (K,), (K,) -> (K, B)."""
    batch = _mix(_mix(seeds & _LOW_32_BITS) ^ _mix(steps + 1) >> 1)
    return _mix(batch[:, None] ^ _mix(torch.arange(1, batch_size + 1, device=seeds.device)))


def standard_normal(keys: Tensor, channels: int, steps: int) -> Tensor:
    """(K, B) -> (K, Z, T, B)"""
    cells = _mix(torch.arange(1, channels * steps + 1, device=keys.device)).view(channels, steps, 1)
    uniform = (_mix(keys[:, None, None] ^ cells) >> 9).float()  # 23 bits, so that what follows is exact
    return math.sqrt(2) * ((uniform + 0.5) / 2**22 - 1).erfinv()


def _mix(x: Tensor) -> Tensor:
    """A permutation of 32-bit integers. The multipliers are under 2³¹, so int64 never overflows."""
    x = (x ^ x >> 16) * 0x21F0AAAD & _LOW_32_BITS
    x = (x ^ x >> 15) * 0x735A2D97 & _LOW_32_BITS
    return x ^ x >> 15
