"""Joining the user's Ray cluster, or starting a private one that stays on loopback."""

import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray._common.utils import get_default_ray_temp_dir
from ray._private import ray_constants
from ray._private.utils import estimate_available_memory

from medsweep import settings
from medsweep.workers import allocation
from medsweep.workers.ray.idle_processes import without_idle_processes
from medsweep.workers.ray.startup import FOR_A_BUSY_MACHINE, start_patiently
from medsweep_datasets import InputError
from medsweep_datasets.scratch import scratch_folder

_TOKEN = secrets.token_hex(32)  # Ray reads one only once in a process, so a second private cluster must share it
_private_addresses: set[str] = set()
_LONGEST_PARENT = 25  # of the 103 bytes that a socket's path may have, our folder and Ray's take the rest

# Otherwise glibc returns a step's large buffers to the system, and the next step faults them in again.
WORKER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
# A Slurm script often sets these to the whole job's cores, and every worker would inherit that.
WORKER_ENVIRONMENT |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_WITHOUT_EXTRAS = {
    # Ray would start and wait for a process on every core, and a sweep on a GPU uses one.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # No dashboard reads these metrics. A second cluster's exporter outlives `ray.shutdown` and can crash the exit.
    "enable_open_telemetry": False,
}

# A variable that earlier releases gave their workers. Ray logged its name, which tells their sessions from others.
_OUR_MARK = b'"RAY_API_SERVER_ADDRESS"'


@contextmanager
def connection() -> Iterator[None]:
    """Connects for the block. A connection that was there before is used, and stays."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as after_shutdown:
        try:
            _connect(after_shutdown)
            yield
        finally:
            _private_addresses.clear()
            ray.shutdown()


def worker_runtime_env() -> dict[str, Any] | None:
    """None on a cluster that this process started, where every worker already has the variables."""
    is_ours = ray.get_runtime_context().gcs_address in _private_addresses
    return None if is_ours else {"env_vars": WORKER_ENVIRONMENT}


def _connect(after_shutdown: ExitStack) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    if address := settings.ray_address():
        try:
            ray.init(logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise InputError(
                f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}\n"
                "Start it, or unset RAY_ADDRESS to run on this machine."
            ) from None
    else:
        # Ray opens its folder to everyone, so it goes inside a closed one.
        temporary = Path(get_default_ray_temp_dir()).absolute().parent
        temporary = temporary if len(bytes(temporary)) <= _LONGEST_PARENT else Path("/tmp")
        temporary.mkdir(parents=True, exist_ok=True)
        _start_private_cluster(after_shutdown.enter_context(scratch_folder("ray", temporary)) / "s")
        _private_addresses.add(ray.get_runtime_context().gcs_address)
    if signal.getsignal(signal.SIGTERM) is not on_sigterm:  # Ray's own handler would skip our clean-up
        signal.signal(signal.SIGTERM, on_sigterm)


def _start_private_cluster(sessions: Path) -> None:
    # Ray finds its address by probing a public one, unless told that it is alone. It reads the variable on
    # import, which a script does before it reaches us, so this process needs the constant changed too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    os.environ["RAY_AUTH_TOKEN"] = _TOKEN

    _close_old_sessions()

    loopback = "lo0" if sys.platform == "darwin" else "lo"
    for_workers = {
        **WORKER_ENVIRONMENT,
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "RAY_LOGGER_LEVEL": "error",  # Ray Train warns every few seconds that there is no dashboard
        # A port that nothing can answer on, or Ray Train would ask another Ray on this machine about our actors.
        "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:0",
    }
    # Workers inherit these from the raylet. With a `runtime_env`, each would import Ray twice.
    with settings.variables(for_workers), without_idle_processes():
        start_patiently(
            address="local",
            num_cpus=allocation.cores(),
            _memory=min(allocation.memory(), estimate_available_memory()),
            include_dashboard=False,
            logging_level=logging.ERROR,
            object_store_memory=2**28,  # only small messages pass through it
            _system_config=_WITHOUT_EXTRAS | FOR_A_BUSY_MACHINE,
            _temp_dir=str(sessions),
        )


def _close_old_sessions() -> None:
    """Earlier releases left theirs in Ray's own folder, beside those of clusters that the user started."""
    for session in Path(get_default_ray_temp_dir()).glob("session_2*"):
        with suppress(OSError):
            found = session.lstat()
            is_open = found.st_uid == os.geteuid() and found.st_mode & 0o077
            if is_open and _OUR_MARK in (session / "logs/runtime_env_agent.log").read_bytes():
                session.chmod(0o700)
