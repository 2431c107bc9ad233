"""What one machine can reach. Each check gives a line of what it found, or raises."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from medsweep import settings
from medsweep.data.dvc_remotes import Remote
from medsweep.redaction import redacted
from medsweep.storage.folder import Folder
from medsweep.storage.layout import STORAGE_ADVICE, open_folder
from medsweep_datasets import InputError

_NO_REMOTE = "none is set, so shards must lie in a folder that every node mounts"


@dataclass(frozen=True)
class Finding:
    subject: str
    is_ok: bool
    text: str


def finding(subject: str, check: Callable[[], str], advice: str) -> Finding:
    try:
        return Finding(subject, True, check())
    except Exception as error:  # every service's client raises its own kinds
        cause = str(error).strip() or repr(error)
        return Finding(subject, False, redacted(cause if advice in cause else f"{cause}\n{advice}"))


def check_services(probe: Folder | None, dvc_remotes: list[Remote]) -> list[Finding]:
    """With this machine's own credentials, as a sweep's process here would have them."""
    from medsweep.journal.redis_lease import REDIS_ADVICE

    return [
        *([finding("storage", lambda: _storage(probe), STORAGE_ADVICE)] if probe else []),
        finding("cache", _cache, "Set MEDSWEEP_CACHE to a writable folder on this machine."),
        finding("DVC remote", lambda: "; ".join(map(_dvc_remote, dvc_remotes)) or _NO_REMOTE, ""),
        finding("MLflow", _mlflow, ""),
        finding("Redis", _redis, f"If it is down, start it or unset the variable. {REDIS_ADVICE}"),
    ]


def check_gpus(declared: int) -> Finding:
    def check() -> str:
        import torch

        from medsweep.workers.gpu_faults import kernel_fault

        for gpu in range(torch.cuda.device_count() or 1):
            if fault := kernel_fault(gpu):
                raise InputError(f"NVIDIA GPU {gpu} cannot be used. {fault}")
        if not declared:
            return "none, so trials train on CPU cores"
        if not torch.cuda.is_available():
            raise InputError(f"Ray counts {declared}, and torch {torch.__version__} finds no CUDA device.")
        return f"{declared} × {torch.cuda.get_device_name(0)}, and a kernel runs on each"

    return finding("GPUs", check, "To train without a GPU, use --device cpu.")


def _storage(probe: Folder) -> str:
    root = probe.location.rpartition("/")[0]
    if not probe.exists():
        raise InputError(f"This machine does not see what the driver wrote to {root}. Every node must.")
    probe.write("", b"answer")
    return f"{root} can be read and written"


def _cache() -> str:
    cache, name = open_folder(settings.cache()), f".probe-{os.getpid()}"
    cache.write(name, b"")
    cache.delete(name)
    return f"{cache}, up to {settings.cache_bytes() / 1e9:g} GB of shards"


def _dvc_remote(remote: Remote) -> str:
    if not remote.folder:
        return remote.advice
    if not remote.folder.names():
        raise InputError(f"{remote.url} is empty, or is not there. {remote.advice}")
    return f"{remote.url} can be read"


def _mlflow() -> str:
    from medsweep.tracking.access import try_writes
    from medsweep.tracking.refusals import reaching_mlflow

    if not settings.chosen_tracker() and not settings.own_database().exists():
        return "no server is set, so a driver here would start a SQLite file"
    with reaching_mlflow():
        try_writes()
    return f"{redacted(settings.tracking_uri())} takes an experiment, a file and a registered model"


def _redis() -> str:
    from medsweep.journal.redis_lease import RedisLease

    if not (url := settings.redis_url()):
        return "none is set, so only a driver's own machine can tell that it is running"
    RedisLease(url, "doctor").try_commands()
    return f"{redacted(url)} can hold a lease"
