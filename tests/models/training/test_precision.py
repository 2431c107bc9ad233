import time

import pytest
import torch

from medsweep_models.training.precision import matmul_dtype


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [({"avx2": True, "avx512_bf16": False}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)],
)
def test_auto_follows_the_hardware_and_reads_no_clock(monkeypatch, capabilities, expected):
    assert torch.cpu.get_capabilities()["architecture"]
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    with monkeypatch.context() as patch:
        patch.delattr(time, "perf_counter")
        assert matmul_dtype("auto", torch.device("cpu")) == expected
    assert matmul_dtype("float32", torch.device("cpu")) == torch.float32
