"""The processes that a private cluster does without. Each takes seconds to start, and `ray.init` cannot omit it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import node, services

_RAYLET: Any = ray._raylet  # its stubs lack what its agents use
_AGENT_FLAG = "--dashboard_agent_command"
# A raylet insists on a dashboard agent that lives as long as it does. This one waits for the end of its input.
_IDLE_AGENT = subprocess.list2cmdline([sys.executable, "-S", "-c", "import os; os.read(0, 1)"])
_ENVIRONMENTS_FLAG = "--runtime_env_agent_command"
_UNTIL_THE_END_OF_INPUT = (
    "import os, runpy, sys, threading; del sys.argv[0]; sys.path[0] = os.path.dirname(sys.argv[0]); "
    "threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start(); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
_AGENTS_PORTS = ("METRICS_AGENT_PORT_NAME", "METRICS_EXPORT_PORT_NAME", "DASHBOARD_AGENT_LISTEN_PORT_NAME")


@contextmanager
def without_idle_processes() -> Iterator[None]:
    """For `ray.init`: no autoscaler, no dashboard server and no agent for that server to ask.

    Ray starts the server even with no dashboard, and it asks three clouds' metadata addresses where it runs.
    """
    start_process = services.start_ray_process

    def start_with_idle_agent(command: list[str], *arguments: Any, **keywords: Any) -> Any:
        command = [_ending_with_the_raylet(part) if part.startswith(_ENVIRONMENTS_FLAG) else part for part in command]
        flags = dict(part.split("=", 1) for part in command if "=" in part)
        if _AGENT_FLAG in flags:
            command = [f"{_AGENT_FLAG}={_IDLE_AGENT}" if part.startswith(_AGENT_FLAG) else part for part in command]
            for port in _AGENTS_PORTS:  # the raylet waits for them. -1 is none, as in a minimal install of Ray.
                _RAYLET.persist_port(flags["--session_dir"], flags["--node_id"], getattr(_RAYLET, port), -1)
        return start_process(command, *arguments, **keywords)

    with (
        patch.object(services, "start_api_server", lambda *_, **__: (None, None)),
        patch.object(services, "start_ray_process", start_with_idle_agent),
        patch.object(node.Node, "start_monitor", lambda _: None),
    ):
        yield


def _ending_with_the_raylet(flag: str) -> str:
    """When a driver is killed, the agent for runtime environments would stay, trying to tell the dead cluster."""
    python = subprocess.list2cmdline([sys.executable])
    return flag.replace(f"{python} -u ", f"{python} -u {subprocess.list2cmdline(['-c', _UNTIL_THE_END_OF_INPUT])} ", 1)
