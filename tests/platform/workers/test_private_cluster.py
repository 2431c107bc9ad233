import json
import os
import re
import stat
import subprocess
import sys

import pytest

from medsweep.workers.ray.cluster import WORKER_ENVIRONMENT
from tests.mishaps import open_to_all

pytestmark = pytest.mark.ray


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_one_process_can_start_a_private_cluster_twice_and_its_logs_are_closed():
    with open_to_all() as folder:
        closed, users_own = folder / f"ray-{os.geteuid()}", folder / "ray/session_2024_users_own"
        (users_own / "logs").mkdir(parents=True)
        (users_own / "logs/runtime_env_agent.log").write_text("Starting")
        once = "with cluster.connection(): print(len(ray.nodes()))"
        # The first session is put where the first release kept its own, with the line that Ray logged for that.
        move = f"os.rename(os.path.realpath('{closed}/s/session_latest'), '{folder}/ray/session_2024_ours')"
        line = 'Creating runtime env: {"env_vars": {"RAY_API_SERVER_ADDRESS": "http://127.0.0.1:0"}}'
        move += f"; open('{folder}/ray/session_2024_ours/logs/runtime_env_agent.log', 'a').write({line!r})"
        code = f"import os, ray; from medsweep.workers.ray import cluster\n{once}\n{move}\n{once}"
        environment = os.environ | {"RAY_TMPDIR": str(folder)}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["1", "1"]
        assert list(closed.glob("s/session_2*/logs/raylet.out"))
        assert [mode(closed), mode(folder / "ray/session_2024_ours"), mode(users_own)] == [0o700, 0o700, 0o755]


WHAT_RUNS = """
import json, os, psutil, ray
from medsweep.workers.ray import cluster

with cluster.connection():
    task = ray.remote(lambda: dict(os.environ)).options(runtime_env=cluster.worker_runtime_env())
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
    assert "RAY_API_SERVER_ADDRESS" not in in_the_driver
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
