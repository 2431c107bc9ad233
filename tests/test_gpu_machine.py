"""What must run from a bare checkout on a machine that has PyTorch and little else."""

import json
import os
import subprocess

import pytest
import torch

from tests.standalone import python_with_only
from tests.test_layout import ROOT

pytest.importorskip("triton")
pytestmark = pytest.mark.slow

PACKAGES = ["torch", "triton", "numpy", "scipy", "pandas", "pyarrow", "safetensors", "fsspec"]


def run_with_only(packages, folder, *arguments):
    python = python_with_only(packages, folder / "environment")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PYTEST"))}
    assert subprocess.run([python, "-c", "import ray"], env=environment, capture_output=True).returncode
    return subprocess.run([python, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


def test_the_cuda_tests_start(tmp_path):
    """Every file that has one is imported, and the fixtures of those tests' data are made for their CPU twins."""
    files = [path for path in (ROOT / "tests/models").rglob("test_*.py") if "cuda.is_available" in path.read_text()]
    chosen = "cuda or a_debugger_gets_the_plain_step or (tuned_path and bfloat16)"
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests", "-k", chosen]
    finished = run_with_only([*PACKAGES, "pytest"], tmp_path, "-m", "pytest", *options, *files)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert " passed" in finished.stdout


def test_the_gpu_check_rehearses(tmp_path):
    finished = run_with_only(PACKAGES, tmp_path, "-m", "benchmarks.gpu_check", "--device", "cpu", "--out", tmp_path)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    table, results = (tmp_path / "gpu_check.md").read_text(), json.loads((tmp_path / "gpu_check.json").read_text())
    assert table.startswith("**A rehearsal") and "not measured" not in table
    assert all(part["checks"] for name, part in results["parts"].items() if name != "shared")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_the_gpu_check_fails_without_a_gpu(tmp_path):
    finished = run_with_only(PACKAGES, tmp_path, "-m", "benchmarks.gpu_check", "--parts", "sdtnet", "--out", tmp_path)
    assert finished.returncode == 1
    assert "**Failed:** sdtnet: setting up" in (tmp_path / "gpu_check.md").read_text()
