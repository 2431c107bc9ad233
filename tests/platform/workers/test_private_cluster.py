import json
import os
import re
import stat
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from medsweep.workers.ray.cluster import WORKER_ENVIRONMENT
from tests.drivers import drivers
from tests.mishaps import open_to_all
from tests.records import wait_for

pytestmark = pytest.mark.ray


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_one_process_starts_a_private_cluster_twice_though_a_raylet_dies_and_its_logs_are_closed_and_go():
    with open_to_all() as folder:
        users_own = folder / "ray/session_2024_users_own"
        (users_own / "logs").mkdir(parents=True)
        (users_own / "logs/runtime_env_agent.log").write_text("Starting")
        # Where the first release kept its own, with the line that Ray logged for that.
        (ours := folder / "ray/session_2024_ours/logs").mkdir(parents=True)
        line = 'Creating runtime env: {"env_vars": {"RAY_API_SERVER_ADDRESS": "http://127.0.0.1:0"}}'
        (ours / "runtime_env_agent.log").write_text(line)
        said = subprocess.check_output([sys.executable, "-c", TWICE], env=os.environ | {"RAY_TMPDIR": str(folder)})
        first, *_, last = said.decode().splitlines()
        assert "did not start, so it is tried again: its raylet ended" in first and said.count(b"1 0o700") == 2
        assert last == "1 0o700" and [path.name for path in folder.iterdir()] == ["ray"]
        assert [mode(ours.parent), mode(users_own)] == [0o700, 0o755]


TWICE = """
import os, pathlib, ray
from ray._private import services
from medsweep.workers.ray import cluster

def start_and_kill(*arguments, start=services.start_raylet, killed=[], **keywords):
    raylet = start(*arguments, **keywords)
    if not killed:
        killed.append(raylet.process.kill())
    return raylet

services.start_raylet = start_and_kill
for _ in range(2):
    with cluster.connection():
        (log,) = pathlib.Path(os.environ["RAY_TMPDIR"]).glob("*/s/session_latest/logs/raylet.out")
        print(len(ray.nodes()), oct(log.parents[3].stat().st_mode & 0o777))
"""


@pytest.mark.drill
def test_a_start_that_is_slower_than_rays_own_limits_succeeds_at_the_first_try_under_a_long_tmpdir(tmp_path):
    (long := tmp_path / ("job" * 20)).mkdir()
    said = subprocess.check_output([sys.executable, "-c", SLOWLY], env=os.environ | {"TMPDIR": str(long)}, text=True)
    assert said == "1\n"


SLOWLY = """
import signal, threading, ray
from ray._private import services
from medsweep.workers.ray import cluster

def start_and_pause(*arguments, start=services.start_raylet, **keywords):
    raylet = start(*arguments, **keywords)
    raylet.process.send_signal(signal.SIGSTOP)
    threading.Timer(45, raylet.process.send_signal, [signal.SIGCONT]).start()
    return raylet

services.start_raylet = start_and_pause
with cluster.connection():
    print(ray.get(ray.remote(lambda: 1).remote()))
"""


def test_a_killed_driver_leaves_no_process_and_no_folder_even_with_a_trial_that_spins(new_home, hirid_folder):
    with open_to_all() as folder, drivers(hirid_folder) as start:
        environment = new_home.environment | {"TMPDIR": str(folder), "RAY_TMPDIR": str(folder)}
        driver = start(new_home, environment, "s", "--set=fault=spin", "--max-devices=1")
        driver.train_on(1)
        children = psutil.Process(driver.process.pid).children(recursive=True)
        assert any("RuntimeEnvAgent" in " ".join(child.cmdline()) for child in children) and list(folder.iterdir())
        driver.process.kill()
        wait_for(lambda: not any(map(is_running, children)) and not list(folder.iterdir()))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


WHAT_RUNS = """
import json, os, psutil, ray
from medsweep.workers.ray import cluster

with cluster.connection():
    task = ray.remote(lambda: dict(os.environ, niceness=os.nice(0))).options(runtime_env=cluster.worker_runtime_env())
    in_a_worker, children = ray.get(task.remote()), psutil.Process().children(recursive=True)
    programs = [" ".join(child.cmdline()[:4]) for child in children]
print(json.dumps([in_a_worker, dict(os.environ), programs, len(psutil.wait_procs(children, 10)[1])]))
"""


def test_a_private_cluster_runs_no_dashboard_or_autoscaler_and_only_its_workers_get_their_variables():
    output = subprocess.check_output([sys.executable, "-c", WHAT_RUNS], text=True)
    in_a_worker, in_the_driver, programs, left = json.loads(output)
    assert (
        in_a_worker.items() >= {**WORKER_ENVIRONMENT, "GLOO_SOCKET_IFNAME": in_a_worker["NCCL_SOCKET_IFNAME"]}.items()
    )
    assert "RAY_API_SERVER_ADDRESS" not in in_the_driver and in_a_worker["niceness"] == os.nice(0)
    assert any("raylet" in program for program in programs) and not left
    assert not [program for program in programs if re.search("dashboard|autoscaler", program, re.IGNORECASE)]


THREADS_LEFT = """
import pathlib, time, ray
from medsweep.workers.ray import cluster

def unnamed():  # a thread keeps the process's name unless it is given one, as gRPC's idle ones are
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    return names.count(pathlib.Path("/proc/self/comm").read_text()) - 1

for _ in range(2):
    with cluster.connection():
        ray.get(ray.remote(lambda: None).remote())
deadline = time.monotonic() + 10
while unnamed() and time.monotonic() < deadline:
    time.sleep(1)
print(unnamed())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_private_clusters_leave_no_metrics_thread_to_crash_the_exit():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", THREADS_LEFT], env=environment, text=True).split() == ["0"]
