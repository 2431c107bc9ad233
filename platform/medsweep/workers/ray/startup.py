"""Starting a private cluster on a busy machine, where Ray's own limits of 15 and 30 seconds are too short."""

import socket
import time
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import Any
from unittest.mock import patch

import ray
from ray._private import node, services

from medsweep import settings
from medsweep.console import say
from medsweep.errors import SweepError

ATTEMPTS = 3
_SECONDS = 300  # for each of Ray's processes

FOR_A_BUSY_MACHINE = {
    "agent_register_timeout_ms": 1000 * _SECONDS,
    "worker_register_timeout_seconds": _SECONDS,
    "health_check_failure_threshold": 100,  # the only node is this machine, which is there as long as the driver is
    "worker_niceness": 0,  # at Ray's 15, a worker gets 3% of a core that another process wants
}


def start_patiently(**options: Any) -> None:
    """`ray.init`. It waits for as long as Ray's processes live, and tries again if one dies."""
    for attempt in range(1, ATTEMPTS + 1):
        started: list[node.Node] = []
        try:
            _start(started, options)
            return
        except Exception as error:  # Ray raises the bare class
            ray.shutdown()
            for one in started:
                one.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
            cause = str(error).strip().partition("\n")[0]
            if attempt == ATTEMPTS:
                raise SweepError(
                    f"Ray did not start in {ATTEMPTS} tries: {cause}\n--in-process trains on one device without Ray."
                ) from None
            say(f"Ray did not start, so it is tried again: {cause}")


def _start(started: list[node.Node], options: dict[str, Any]) -> None:
    start_head, start_raylet, get_node = node.Node.start_head_processes, services.start_raylet, services.get_node

    def start_and_note(self: node.Node) -> None:
        started.append(self)
        start_head(self)

    def start_with_agents_port(*arguments: Any, **keywords: Any) -> Any:
        """A raylet that must learn that port from its agent gives up after 15 seconds."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            keywords["runtime_env_agent_port"] = free.getsockname()[1]
        return start_raylet(*arguments, **keywords)

    def get_node_once_up(*arguments: Any) -> Any:
        end = time.monotonic() + _SECONDS
        while not (dead := started[-1].dead_processes()) and time.monotonic() < end:
            with suppress(RuntimeError):
                return get_node(*arguments)
            time.sleep(0.05)
        if not dead:  # no RuntimeError, after which Ray would ask again
            raise OSError(f"its node was not up after {_SECONDS} seconds")
        logs = Path(started[-1].get_logs_dir_path()).glob(f"{dead[0][0]}*.err")  # which go with the cluster
        last_words = shorten(" ".join(log.read_text(errors="replace") for log in logs), 500)
        raise OSError(f"its {dead[0][0]} ended. {last_words}")

    with (
        patch.object(node.Node, "start_head_processes", start_and_note),
        patch.object(services, "start_raylet", start_with_agents_port),
        patch.object(services, "get_node", get_node_once_up),
        settings.variables({"RAY_gcs_server_port_wait_time_s": str(_SECONDS)}),
    ):
        ray.init(**options)
