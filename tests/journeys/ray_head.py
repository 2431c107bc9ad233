import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.records import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def ray_head(folder, environment, *flags):
    """`ray start --head` in `folder`, kept on loopback. Gives the environment for its clients, and its own files."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # short, because it holds sockets
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")  # see medsweep.workers.cluster
        dashboard = free_port()
        environment = environment | {
            "HOME": scratch,
            "RAY_TMPDIR": scratch,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
        }
        ports = {"port": free_port(), "dashboard-port": dashboard, "dashboard-agent-listen-port": free_port()}
        command = ["ray", "start", "--head", "--block", *(f"--{name}={port}" for name, port in ports.items()), *flags]
        head = subprocess.Popen(command, cwd=folder, env=environment)

        def is_up():
            assert head.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", dashboard)):
                return Path(scratch, "ray/ray_current_cluster").exists()

        try:
            wait_for(is_up)
            yield environment | {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}"}, Path(scratch, "ray")
        finally:
            head.terminate()
            head.wait()
