"""That the check can fail, and its lines for a GPU. Its rehearsal is in test_gpu_machine.py."""

import json
import sys
import weakref
from dataclasses import replace
from functools import partial

import psutil
import pytest
import torch
import torch._dynamo  # before the pretence, which it would otherwise take for PyTorch

from benchmarks import floor
from benchmarks.gpu_check import parts
from benchmarks.gpu_check.isolation import run_apart
from benchmarks.gpu_check.report import failures, markdown
from medsweep_models.dgpvae.packed import fused, operations
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.training.compiling import captured
from tests.pretend_gpu import pretend_gpu
from tests.records import wait_for

PART = """
import os, subprocess, sys, time
from pathlib import Path
from benchmarks.gpu_check.isolation import Record
record = Record(Path(sys.argv[1]))
with record.stage("first"):
    record.figures["child"] = subprocess.Popen(["sleep", "60"]).pid
    raise RuntimeError("planted")
with record.stage("second"):
    {}
"""


@pytest.mark.parametrize(
    ("fault", "error"), [("time.sleep(60)", "stopped after 2 s"), ("os._exit(3)", "exited with status 3")]
)
def test_a_part_that_hangs_or_dies_keeps_its_results_and_leaves_no_process(tmp_path, fault, error):
    found = run_apart([sys.executable, "-c", PART.format(fault), str(tmp_path)], tmp_path, seconds=2)
    assert found["errors"] == ["first: RuntimeError('planted')", f"second: {error}"]
    wait_for(lambda: not psutil.pid_exists(found["child"]) or psutil.Process(found["child"]).status() == "zombie")


def test_the_table_judges_each_target_against_the_best_number_of_processes():
    times = {"fast": [0.01, 0.02, 0.03], "eager": [4.0], "floor": 0.005}
    measured = {"errors": [], "path": "fused CUDA graph", "trials": 128, "milliseconds": times}
    found = {"dgpvae-bfloat16": measured, "shared": {"errors": [], "dgpvae": {"4": 1.0, "8": 0.1}}}
    table = markdown({"is_rehearsal": False, "parts": found | {"sdtnet": {"errors": ["not run"]}}})
    assert "| 0.1 (8) | 0.005 | 200 (target 150: met) | 5 (target 10: missed) | 4 (target 3: missed) |" in table
    assert "**Failed:** sdtnet: not run" in table
    assert "| SDTNet | not measured |" in table


@pytest.fixture
def on_a_pretend_gpu(tmp_path, monkeypatch):
    """Runs a part, with the plain operations for Triton's kernels. Gives its figures and its failures."""
    monkeypatch.setattr(fused, "FUSED", operations.PLAIN)
    monkeypatch.setattr(floor, "_MATRIX_SIDE", {"cuda": 64})
    monkeypatch.setattr(floor, "_COPIED_BYTES", 64)
    monkeypatch.setattr(parts, "profiled", lambda *given: {})  # which needs real kernels
    torch._dynamo.utils.counters.clear()
    tiny = {"base_width": 1, "transformer_width": 1, "batch_size": 2}

    def run(name):
        with pretend_gpu() as device:
            parts.Part(device, replace(parts.REHEARSAL, rounds=1, sdtnet=tiny), tmp_path).run(name)
        figures = json.loads((tmp_path / "figures.json").read_text())
        return figures, failures({"parts": {name: figures}})

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dgpvae-bfloat16", "own-model"])
def test_a_packs_graph_passes(on_a_pretend_gpu, name):
    figures, failed = on_a_pretend_gpu(name)
    assert (failed, "CUDA graph" in figures["path"]) == ([], True)


@pytest.mark.slow
def test_sdtnets_graph_passes_but_the_lack_of_a_compiler_is_noticed(on_a_pretend_gpu):
    figures, failed = on_a_pretend_gpu("sdtnet")
    assert [failure.rpartition(", ")[2] for failure in failed] == ["compilation: 0 graphs so far"] * 2
    assert figures["path"] == "compiled CUDA graph"


@pytest.mark.slow
def test_a_fallback_fails_with_its_cause(on_a_pretend_gpu, monkeypatch):
    def waiting(*given):
        given[0].sum().item()
        return operations.nll(*given)

    monkeypatch.setattr(fused, "FUSED", operations.PLAIN._replace(nll=waiting))
    _, failed = on_a_pretend_gpu("dgpvae-float32")
    assert "the first path: stacked pack" in failed[0]
    assert "while a stream is capturing" in failed[-1]


@pytest.mark.slow
def test_a_graph_that_misses_its_newcomer_fails(on_a_pretend_gpu, monkeypatch):
    def seat_in_copies(stack, *given, seat=Stack.seat):
        vars(stack).update({name: value.clone() for name, value in vars(stack).items() if torch.is_tensor(value)})
        seat(stack, *given)

    monkeypatch.setattr(Stack, "seat", seat_in_copies)
    _, failed = on_a_pretend_gpu("dgpvae-float32")
    assert "a newcomer's losses" in failed[0]


def test_the_pretend_gpu_refuses_what_a_real_one_does():
    with pretend_gpu() as device:
        there = torch.ones(3).to(device)
        assert (there * torch.tensor(2)).cpu().numpy().tolist() == [2, 2, 2]
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="numpy"):
            there.numpy()


@pytest.mark.slow
def test_scores_in_a_lower_precision_fail(on_a_pretend_gpu, monkeypatch):
    def rounded_encoder(*given, encoder=Stack.encoder):
        return lambda stays: encoder(*given)(stays.bfloat16().float())

    monkeypatch.setattr(Stack, "encoder", rounded_encoder)
    _, failed = on_a_pretend_gpu("dgpvae-float32")
    assert "scores beside a CPU's" in failed[0]


def test_a_graph_keeps_alive_what_its_step_reads():
    """A real one has only addresses, where the pretend one has the tensors."""
    with pretend_gpu() as device:
        network = torch.nn.Linear(1, 1, device=device)
        replay = captured(partial(network, torch.ones(1, device=device)))
        network = weakref.ref(network)
        assert network() is not None and replay().shape == (1,)
        del replay
        assert network() is None
