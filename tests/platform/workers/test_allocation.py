"""A sweep takes the cores and memory that it was given, and each worker one thread."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from medsweep.workers import allocation
from medsweep.workers.devices import memory_for_packs
from tests import tiny

GB = 2**30
JOB = "system.slice/slurmstepd.scope/job_7"
V1 = "4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/slurm/job_7\n2:cpuset:/\n0::/"
needs_a_mask = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)


@pytest.mark.parametrize(
    ("mask", "membership", "files", "slurm", "expected"),
    [
        (64, None, {}, {}, (64, 256)),
        (4, "0::/", {"cpu.max": "max 100000", "memory.max": "max"}, {}, (4, 16)),
        (64, "0::/", {"cpu.max": "250000 100000", "memory.max": 8 * GB}, {}, (2, 8)),
        (64, "0::/", {"cpu.max": "50000 100000", "memory.high": 2 * GB}, {}, (1, 2)),
        (
            8,
            f"0::/{JOB}/step_0",
            {f"{JOB}/step_0/memory.max": "max", f"{JOB}/memory.max": 100 * GB, "system.slice/memory.max": 200 * GB},
            {},
            (8, 100),
        ),
        (64, f"0::/{JOB}", {f"{JOB}/cpu.max": "800000 100000", "system.slice/cpu.max": "300000 100000"}, {}, (3, 12)),
        (
            64,
            V1,
            {
                "cpu/slurm/job_7/cpu.cfs_quota_us": 200000,
                "cpu/slurm/job_7/cpu.cfs_period_us": 50000,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job_7/memory.limit_in_bytes": 6 * GB,
                "memory/slurm/job_8/memory.limit_in_bytes": GB,
            },
            {},
            (4, 6),
        ),
        (64, "4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 3 * GB}, {}, (64, 3)),
        (64, "0::/", {}, {"CPUS_ON_NODE": 6, "MEM_PER_CPU": 2048}, (6, 12)),
        (2, "0::/", {}, {"CPUS_ON_NODE": 6, "MEM_PER_NODE": 5120}, (2, 5)),
        (64, "0::/", {}, {"CPUS_ON_NODE": 64, "MEM_PER_NODE": 0}, (64, 256)),
    ],
    ids=[
        *("no cgroups", "taskset", "container", "half a core", "nested memory", "nested quota", "version 1"),
        *("version 1 container", "--mem-per-cpu", "--mem", "--mem=0"),
    ],
)
def test_the_share_of_a_node_of_64_cores_and_256_gb(tmp_path, monkeypatch, mask, membership, files, slurm, expected):
    for name, content in (files | ({"membership": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(allocation, "_CGROUPS", tmp_path)
    monkeypatch.setattr(allocation, "_MEMBERSHIP", tmp_path / "membership")
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {f"SLURM_{name}": str(value) for name, value in slurm.items()})
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GB}.get)
        patch.setattr(os, "sched_getaffinity", lambda process: range(mask), raising=False)
        cores, memory, for_packs = allocation.cores(), allocation.memory(), memory_for_packs(torch.device("cpu"))
    assert (cores, memory / GB) == expected
    assert for_packs * cores == pytest.approx(memory / 2)


ON_ONE_CORE = """
import os, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
"""
A_SWEEP = """
import ray
from medsweep.workers.ray import cluster
from tests import tiny

with cluster.connection():
    tiny.UNREGISTERED_SWEEP.run(data=sys.argv[1], trials=4, steps=3, confirm=0, no_test=True)
    print("Ray counts", ray.cluster_resources()["CPU"], ray.cluster_resources()["memory"])
"""


@pytest.mark.ray
@needs_a_mask
def test_under_a_mask_of_one_core_a_sweep_uses_one(home, hirid_folder):
    command = [sys.executable, "-c", ON_ONE_CORE + A_SWEEP, hirid_folder]
    output = subprocess.check_output(command, env=home.environment | {"SLURM_MEM_PER_NODE": "512"}, text=True)
    assert " 1 × cpu" in output and f"Ray counts 1.0 {GB / 2}" in output


A_MODEL = """
from medsweep.export.standalone import _onnx_runner
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime.datasets

run = _onnx_runner(onnxruntime.datasets.get_example("sigmoid.onnx"))
run(numpy.zeros((3, 4, 5), "float32"))
os.system("sleep 0.2")  # a new thread pins itself
print(len({core for thread in os.listdir("/proc/self/task") for core in os.sched_getaffinity(int(thread))}))
"""


@pytest.mark.slow
@needs_a_mask
def test_a_registered_models_threads_stay_inside_the_mask():
    assert subprocess.check_output([sys.executable, "-c", ON_ONE_CORE + A_MODEL], text=True).split() == ["1"]


@pytest.mark.ray
@needs_a_mask
def test_a_trial_with_a_node_to_itself_has_one_thread(run_sweep, home):
    class Counting(tiny.TinyTrial):
        def step(self):
            return super().step() | {"threads": max(torch.get_num_threads(), int(os.environ["OMP_NUM_THREADS"]))}

    sweep = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.UNREGISTERED_SWEEP.recipe, build=Counting))
    run_sweep("--name", "s", "--trials", 1, "--steps", 3, "--confirm", 0, "--no-test", sweep=sweep)
    assert {value for _, value in home.history(home.status("s")["trials"][0]["run_id"], "threads")} == {1}
