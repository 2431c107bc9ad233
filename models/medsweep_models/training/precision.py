"""Choosing the precision of matrix products."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch

Precision = Literal["auto", "float32", "bfloat16"]

PACK_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}  # between a pack's losses and the plain path's


def matmul_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    use_bfloat16 = _has_native_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if use_bfloat16 else torch.float32


@contextmanager
def without_tf32() -> Iterator[None]:
    """Inside, float32 keeps its 23 bits on a GPU too. By default, cuDNN rounds a convolution's inputs to 10."""
    # PyTorch has two sets of switches. Reading the older raises if they differ, and only writing the older sets both.
    backends: Any = torch.backends
    operators = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]
    before = [operator.fp32_precision for operator in operators]

    def switch(precisions: list[str]) -> None:
        convolutions, _, on_a_gpu, on_a_cpu = precisions
        backends.cudnn.allow_tf32 = convolutions == "tf32"
        level = "highest" if on_a_gpu != "tf32" else "medium" if on_a_cpu == "bf16" else "high"
        torch.set_float32_matmul_precision(level)
        for operator, precision in zip(operators, precisions, strict=True):
            operator.fp32_precision = precision

    switch(["ieee"] * len(operators))
    try:
        yield
    finally:
        switch(before)


def _has_native_bfloat16(device: torch.device) -> bool:
    """Asked of the hardware and never timed, so that the machine's load cannot change a result."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
