"""Choosing the precision of matrix products."""

from typing import Literal

import torch

Precision = Literal["auto", "float32", "bfloat16"]


def matmul_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    use_bfloat16 = _has_native_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if use_bfloat16 else torch.float32


def _has_native_bfloat16(device: torch.device) -> bool:
    """Asked of the hardware and never timed, so that the machine's load cannot change a result."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
