"""An NVIDIA GPU that is present and unusable, played by stand-ins for the driver's replies."""

import ctypes
import re
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import pytest
import ray
import torch

from medsweep.cli.doctor.checks import check_gpus
from medsweep.errors import DeviceLost
from medsweep.plan.build import make_plan
from medsweep.plan.options import Invocation, Options
from medsweep.storage.layout import open_folder
from medsweep.workers import gpu_faults
from medsweep.workers.devices import Placement
from medsweep.workers.gpu_faults import kernel_fault, setup_fault
from medsweep.workers.ray import backend
from medsweep.workers.ray.actor import RayWorker
from medsweep.workers.ray.nodes import Node
from medsweep.workers.worker import WorkerContext
from medsweep_datasets import InputError
from tests import tiny
from tests.pretend_gpu import pretend_gpu
from tests.ray_cluster import ray_cluster

pynvml = pytest.importorskip("pynvml")

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nSome advice."
BRIEF = ["--steps", 3, "--trials", 2, "--confirm", 0, "--no-test"]
BOTH = replace(tiny.UNREGISTERED_SWEEP, presets=dict.fromkeys(("full", "quick"), tiny.SWEEP.presets["full"]))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets one up. By default it has a GPU, driver 580 and a torch for CUDA 13 that finds no device."""

    def set_up(nvml=None, count=1, driver=("580.65.06", 13000), build="13.0", libcuda=True, node=True, card=None):
        (tmp_path / ("nvidia0" if node else "nvidiactl")).touch()
        if card:
            (folder := tmp_path / "pci/0000:01:00.0").mkdir(parents=True)
            (folder / "vendor").write_text("0x10de\n")
            (folder / "class").write_text("0x030200\n")
            if card != "unbound":
                (folder / "driver").symlink_to(f"../../drivers/{card}")
        monkeypatch.setattr(gpu_faults, "_DEVICES", tmp_path)
        monkeypatch.setattr(gpu_faults, "_PCI", tmp_path / "pci")
        monkeypatch.setattr(gpu_faults, "ctypes", Mock(ctypes, CDLL=Mock(side_effect=None if libcuda else OSError)))
        replies = {"DeviceGetCount": count, "SystemGetDriverVersion": driver[0], "Shutdown": None}
        for name, reply in (replies | {"SystemGetCudaDriverVersion": driver[1]}).items():
            monkeypatch.setattr(pynvml, f"nvml{name}", Mock(return_value=reply))
        monkeypatch.setattr(pynvml, "nvmlInit", Mock(side_effect=nvml and pynvml.NVMLError(nvml)))
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError("CUDA unknown error\nSome advice.")))

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    kernel_fault.cache_clear()
    yield set_up
    kernel_fault.cache_clear()


@pytest.fixture
def visible_gpus(machine, monkeypatch):
    """Gives torch GPUs of these compute capabilities."""

    def set_up(*capabilities):
        replies = {"is_available": True, "device_count": len(capabilities), "get_arch_list": CUDA_13}
        for name, reply in (replies | {"get_device_name": "Tesla"}).items():
            monkeypatch.setattr(torch.cuda, name, Mock(return_value=reply))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: capabilities[gpu or 0])

    return set_up


OLD_DRIVER = {"driver": ("550.54.15", 12040)}
NO_LIBRARY = {"nvml": pynvml.NVML_ERROR_LIBRARY_NOT_FOUND}


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (OLD_DRIVER, r"driver, 550.54.15, is too old .* driver 580 or later, or a torch for CUDA 12\."),
        ({"build": None}, "built without CUDA"),
        (NO_LIBRARY, "libnvidia-ml.so.1 is not on the library path"),
        ({"libcuda": False}, "libcuda.so.1 is not on the library path"),
        ({"nvml": pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH}, "version mismatch.*reboot"),
        ({**NO_LIBRARY, "node": False, "card": "nouveau"}, "no NVIDIA driver"),
        ({**NO_LIBRARY, "node": False, "card": "unbound"}, "no NVIDIA driver"),
        ({}, r"does not start \(CUDA unknown error\)"),
    ],
)
def test_each_cause_is_named_also_by_the_doctor(machine, setting, cause):
    machine(**setting)
    assert re.search(cause, setup_fault())
    finding = check_gpus(0)
    assert not finding.is_ok and setup_fault() in finding.text


@pytest.mark.parametrize(
    ("setting", "visible"),
    [({**NO_LIBRARY, "node": False, "card": "nvidia"}, None), ({"count": 0}, None), ({}, ""), ({}, "-1")],
    ids=["a container on a GPU host", "a Slurm job without one", "hidden", "hidden by -1"],
)
def test_a_gpu_that_was_not_given_is_no_fault(machine, monkeypatch, setting, visible):
    machine(**setting)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert setup_fault() is None and check_gpus(0).is_ok


def test_only_a_gpu_that_torch_has_no_code_for_is_a_fault(visible_gpus):
    visible_gpus((7, 5), (8, 9), (10, 3), (13, 0))
    assert setup_fault() is None
    visible_gpus((8, 0), (7, 0))
    assert re.search(r"compute capability 7.0, .* built for 7.5, 8.0, 8.6, 9.0, 10.0, 12.0\.", setup_fault())


def test_the_doctor_launches_a_kernel_on_each_gpu(visible_gpus, monkeypatch):
    visible_gpus((8, 0), (8, 0))
    with pretend_gpu():
        assert check_gpus(2).text == "2 × a pretend GPU, and a kernel runs on each"
    kernel_fault.cache_clear()
    monkeypatch.setattr(torch, "ones", Mock(side_effect=[torch.ones(2), RuntimeError("CUDA error: ECC error")]))
    finding = check_gpus(2)
    assert not finding.is_ok and "GPU 1 cannot be used. A kernel fails on it (CUDA error: ECC error)" in finding.text


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.ray)])
def test_a_full_sweep_stops_and_a_quick_one_takes_every_core(run_sweep, machine, home, on_ray):
    machine(**OLD_DRIVER)
    for flags in ([], ["--preset", "quick", "--device", "cuda"], ["--dry-run"]):
        assert "is too old" in " ".join(run_sweep(*BRIEF, *flags, sweep=BOTH, status=2).split())
    assert not list(home.path.glob("storage/sweeps/*/journal"))
    output = " ".join(run_sweep(*BRIEF, "--preset", "quick", sweep=BOTH).split())
    cores = min(2, int(ray.cluster_resources()["CPU"])) if on_ray else 1
    assert output.count("is too old") == 1 and f" {cores} × cpu" in output
    if not on_ray:
        assert "NVIDIA" not in run_sweep(*BRIEF, "--device", "cpu", "--seed", 1, sweep=BOTH)


def test_a_worker_on_a_node_that_joined_later_launches_a_kernel(visible_gpus, icu_data, tmp_path, monkeypatch, capsys):
    visible_gpus((7, 0))
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(NO_KERNEL)))
    monkeypatch.setattr(ray, "get_runtime_context", lambda: Mock(get_node_id=lambda: "abcdef12"))
    monkeypatch.setattr("gc.freeze", Mock())
    context = WorkerContext(
        tiny.RECIPE, icu_data, tiny.RECIPE.objectives[0], open_folder(tmp_path), "auto", Placement(1, gpus=1)
    )
    with pytest.raises(InputError, match=r"Ray node abcdef cannot be used\. The Tesla has compute capability 7\.0"):
        RayWorker(context).start()
    RayWorker(replace(context, may_forgo_gpu=True)).start()
    assert context.device.type == "cpu" and "compute capability" in " ".join(capsys.readouterr().out.split())
    visible_gpus((8, 0))
    kernel_fault.cache_clear()
    with pytest.raises(DeviceLost, match="A kernel fails on it"):  # which costs one worker, and refuses no sweep
        RayWorker(context).start()


def test_a_quick_sweep_turns_to_the_cores_of_a_cluster_that_had_scaled_to_zero(icu_data, monkeypatch):
    live = []
    monkeypatch.setattr(backend.cluster, "connection", nullcontext)
    monkeypatch.setattr(backend, "wait_for_a_first_node", Mock())
    monkeypatch.setattr(backend, "live_nodes", lambda: live)
    monkeypatch.setattr(backend, "possible_nodes", lambda: [Node(4, 1)] * 2)
    monkeypatch.setattr(backend, "gpu_faults", lambda nodes: {node.name: "Its driver is old." for node in nodes})
    quick = backend.RayBackend(make_plan(BOTH, Options(data=icu_data, preset="quick"), Invocation()))
    assert quick.placements() == ([], [Placement(1, gpus=1)] * 2)
    live.append(Node(4, 1, name="new"))
    assert quick.placements() == ([Placement(1)] * 4, [Placement(1)] * 8)


NVML = """
#include <string.h>
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) { *gpu = (void *)1; return 0; }
int nvmlDeviceGetName(void *gpu, char *name, unsigned size) { strcpy(name, "Tesla T4"); return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "470.82.01"); return 0; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 11040; return 0; }
"""
WITH_PRESETS = """
import dataclasses
from tests import tiny
presets = dict.fromkeys(("full", "quick"), tiny.SWEEP.presets["full"])
dataclasses.replace(tiny.UNREGISTERED_SWEEP, presets=presets).main()
"""


@pytest.mark.drill
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_the_same_holds_for_a_clusters_node(home, hirid_folder, tmp_path):
    """Only the node has the driver's library. The sweep's driver has none, as on a head without a GPU."""
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"], input=NVML.encode(), check=True)
    (tmp_path / "sweep.py").write_text(WITH_PRESETS)
    sweep = ["python", tmp_path / "sweep.py", "--data", hirid_folder, *map(str, BRIEF)]
    with ray_cluster(tmp_path, home.environment, "--num-cpus=1") as cluster:
        cluster.add_node("gpu", gpus=1, environment={"LD_LIBRARY_PATH": str(tmp_path)})
        full, quick = (
            subprocess.run([*sweep, "--preset", preset], env=cluster.driver, capture_output=True, text=True)
            for preset in ("full", "quick")
        )
    cause = r"GPU of Ray node .* cannot be used.*(built without CUDA|driver, 470.82.01, is too old)"
    assert full.returncode == 2 and re.search(cause, full.stderr), full.stderr
    assert quick.returncode == 0 and re.search(cause + ".* 2 × cpu", " ".join(quick.stdout.split())), quick
