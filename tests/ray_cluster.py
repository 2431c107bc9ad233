"""Ray clusters of separate processes, kept on loopback."""

import json
import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from tests.servers import Server, free_port, listens

_STORE_BYTES = 10**8
# `ray start` joins only a cluster that listens beyond loopback. This is how Ray's own tests add a node.
_JOIN = """
import json, signal, sys
from ray._private import node, parameter
joined = node.Node(parameter.RayParams(**json.loads(sys.argv[1])), head=False)
print("Ray runtime started")
signal.pause()
"""
# Ray's wheel lacks the test provider's file of defaults.
_AUTOSCALE = """
import runpy
from ray.autoscaler._private import util
lists = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
defaults = {f"{name}_commands": [] for name in lists} | {"cluster_synced_files": [], "file_mounts": {}}
util._get_default_config = lambda provider: dict(defaults)
runpy.run_module("ray.autoscaler.v2.monitor", run_name="__main__")
"""
_AUTOSCALED_HEAD = {
    "RAY_enable_autoscaler_v2": "1",
    "RAY_NODE_TYPE_NAME": "head",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
}


class Node(Server):
    def stop(self):
        """Ray's processes leave the group, so each is killed by its id."""
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        super().stop()


class Cluster:
    def __init__(self, folder, environment, scratch, stack):
        self._folder, self._scratch, self._stack = folder, scratch, stack
        self.port, self.dashboard, self.session = free_port(), free_port(), scratch / "ray/session_latest"
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")  # in HOME, it keeps Ray from clouds' metadata
        self._environment = environment | {
            "HOME": str(scratch),
            "RAY_TMPDIR": str(scratch),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
        }
        self.client = self._environment | {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self.dashboard}"}
        self.driver = self._environment | {"RAY_ADDRESS": f"127.0.0.1:{self.port}"}

    def start_head(self, flags, environment):
        agent = free_port()
        command = ["ray", "start", "--head", "--block", f"--port={self.port}", f"--dashboard-port={self.dashboard}"]
        command += [f"--dashboard-agent-listen-port={agent}", f"--object-store-memory={_STORE_BYTES}", *flags]
        self.head = self._start("head", command, agent, environment)

    def add_node(self, name, gpus=0, environment=None, prefix=()):
        """With one core."""
        agent = free_port()
        settings = {"gcs_address": f"127.0.0.1:{self.port}", "dashboard_agent_listen_port": agent, "num_cpus": 1}
        settings |= {"num_gpus": gpus, "object_store_memory": _STORE_BYTES, "min_worker_port": 0, "max_worker_port": 0}
        return self._start(name, [*prefix, sys.executable, "-c", _JOIN, json.dumps(settings)], agent, environment or {})

    def start_autoscaler(self, resources, most):
        """Ray's own, with the provider that it has for tests, which starts nodes as local processes."""
        provider = {"type": "fake_multinode", "use_node_id_as_ip": True, "launch_multiple": True}
        provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
        provider["gcs_address"] = f"127.0.0.1:{self.port}"
        types = {
            "head": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": resources | {"object_store_memory": _STORE_BYTES}, "node_config": {}},
        }
        types["worker"] |= {"min_workers": 0, "max_workers": most}
        settings = {"cluster_name": "test", "max_workers": most, "idle_timeout_minutes": 0.3, "provider": provider}
        config = self._scratch / "autoscaler.json"
        config.write_text(json.dumps({**settings, "available_node_types": types, "head_node_type": "head", "auth": {}}))
        command = [sys.executable, "-c", _AUTOSCALE, f"--gcs-address=127.0.0.1:{self.port}"]
        command += [f"--autoscaling-config={config}", f"--logs-dir={self.session}/logs"]
        command += ["--logging-rotate-bytes=0", "--logging-rotate-backup-count=1"]
        environment = self._environment | {"AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_FAKE_CLUSTER": "1"}
        autoscaler = Node(command, self._folder / "autoscaler.log", lambda: True, env=environment)
        self._autoscaler = self._stack.enter_context(autoscaler)

    def autoscaled_nodes(self):
        """From its processes: asking Ray takes a new driver each time, which would starve the workers."""
        count = 0
        for child in psutil.Process(self._autoscaler._process.pid).children():
            with suppress(psutil.NoSuchProcess):
                count += child.name() == "raylet" and child.status() != psutil.STATUS_ZOMBIE
        return count

    def _start(self, name, command, agent, environment):
        """With a cache of its own. The tiny recipe logs its name."""
        own = {"TEST_NODE": name, "MEDSWEEP_CACHE": str(self._scratch / name), "PYTHONUNBUFFERED": "1"}
        log = self._scratch / f"{name}.log"

        def is_up():
            return listens(agent) and "Ray runtime started" in log.read_text()

        node = Node(command, log, is_up, env=self._environment | own | environment, cwd=self._folder)
        node.agent, node.cache = agent, self._scratch / name
        return self._stack.enter_context(node)

    def logs(self):
        return [path.read_bytes() for path in (self.session / "logs").rglob("*") if path.is_file()]


@contextmanager
def ray_cluster(folder, environment, *head_flags, autoscale=None):
    """A head that runs in `folder`. `autoscale` gives the resources and the most nodes of Ray's own test provider."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, ExitStack() as stack:  # short: it holds sockets
        cluster = Cluster(folder, environment, Path(scratch), stack)
        if autoscale:
            cluster.start_head([*head_flags, "--no-monitor"], _AUTOSCALED_HEAD)
            cluster.start_autoscaler(*autoscale)
        else:
            cluster.start_head(head_flags, {})
        yield cluster
