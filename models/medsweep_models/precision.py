"""Choosing the precision of matrix products."""

import time
from functools import cache
from typing import Literal

import torch

Precision = Literal["auto", "float32", "bfloat16"]

# Native bfloat16 is at least twice as fast and emulated is slower, so timing noise cannot flip the choice.
_WORTHWHILE_SPEEDUP = 1.3


def matmul_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    use_bfloat16 = _bfloat16_is_faster(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if use_bfloat16 else torch.float32


@cache
def _bfloat16_is_faster(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _matmul_seconds(torch.bfloat16) * _WORTHWHILE_SPEEDUP < _matmul_seconds(torch.float32)


def _matmul_seconds(dtype: torch.dtype) -> float:
    left, right = torch.ones(2, 256, 256, dtype=dtype), torch.ones(2, 256, 256, dtype=dtype)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        torch.bmm(left, right)
        times.append(time.perf_counter() - start)
    return min(times)
