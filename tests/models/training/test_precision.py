import time

import pytest
import torch

from medsweep_models.training.precision import matmul_dtype, without_tf32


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


@pytest.mark.parametrize("switches", ["older", "newer"])
def test_tf32_is_off_inside_however_it_was_allowed_and_is_then_allowed_again(switches):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    operators = cudnn.conv, cudnn.rnn, matmul
    with without_tf32():  # which also undoes this test
        if switches == "older":
            cudnn.allow_tf32 = matmul.allow_tf32 = True
        else:
            for operator in operators:
                operator.fp32_precision = "tf32"
        with without_tf32():
            assert {operator.fp32_precision for operator in operators} == {"ieee"}
            assert not (cudnn.allow_tf32 or matmul.allow_tf32)  # the compiler and the exporter read these
        assert {operator.fp32_precision for operator in operators} == {"tf32"}


@pytest.mark.parametrize("level", ["highest", "high", "medium"])
def test_a_users_level_of_precision_can_be_read_inside_and_comes_back(level):
    with without_tf32():  # which restores the other tests' settings
        torch.set_float32_matmul_precision(level)
        with without_tf32():
            assert torch.get_float32_matmul_precision() == "highest"
        assert torch.get_float32_matmul_precision() == level
