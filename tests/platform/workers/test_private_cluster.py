import os
import stat
import subprocess
import sys

import pytest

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
        # The first session is put where the first release kept its own.
        move = f"os.rename(os.path.realpath('{closed}/s/session_latest'), '{folder}/ray/session_2024_ours')"
        code = f"import os, ray; from medsweep.workers.ray import cluster\n{once}\n{move}\n{once}"
        environment = os.environ | {"RAY_TMPDIR": str(folder)}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["1", "1"]
        assert list(closed.glob("s/session_2*/logs/raylet.out"))
        assert [mode(closed), mode(folder / "ray/session_2024_ours"), mode(users_own)] == [0o700, 0o700, 0o755]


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
