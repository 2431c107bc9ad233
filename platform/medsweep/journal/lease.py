"""A lock that says who drives a sweep now, with its progress between rungs. If it fails, the journal is the fence."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from filelock import BaseFileLock, Timeout

from medsweep import settings
from medsweep.errors import SweepError
from medsweep.storage.disk import DiskFolder
from medsweep.storage.folder import Folder
from medsweep.storage.home import private_cache, private_lock
from medsweep_datasets.outputs import private_file

Progress = dict[str, Any]  # a `line` of text, and the running trials' `steps`
LOCK_FILE = "driver.lock"
_PATIENCE_SECONDS = 1  # `holder` takes the lock for an instant, and must not turn a driver away
_RENEW_SECONDS = 1


class Lease(Protocol):
    def acquire(self) -> bool:
        """False if another driver holds it."""

    def renew(self, progress: Progress) -> None: ...

    def release(self) -> None: ...

    def holder(self) -> Progress | None:
        """Its holder's progress, or None if it is free. Raises ConnectionError if that cannot be told."""


class FileLease(Lease):
    """Seen only where its folder is. The system frees it when its holder dies."""

    def __init__(self, folder: Path) -> None:
        self._progress = folder / "progress.json"

    @cached_property
    def _lock(self) -> BaseFileLock:
        return private_lock(self._progress.with_name(LOCK_FILE))

    def acquire(self) -> bool:
        try:
            self._lock.acquire(timeout=_PATIENCE_SECONDS)
        except Timeout:
            return False
        self.renew({})
        return True

    def renew(self, progress: Progress) -> None:
        with suppress(OSError):
            staged = private_file(self._progress.with_suffix(".new"))
            staged.write_text(json.dumps(progress), encoding="utf-8")
            staged.replace(self._progress)

    def release(self) -> None:
        self.renew({})
        self._lock.release()

    def holder(self) -> Progress | None:
        if not self._progress.exists():
            raise ConnectionError("No driver has used this lease, so it may have one that we cannot see.")
        with suppress(Timeout), self._lock.acquire(timeout=0.05):
            return None
        return json.loads(self._progress.read_text(encoding="utf-8"))


def lease_of(sweep: Folder) -> Lease:
    if url := settings.redis_url():
        from medsweep.journal.redis_lease import RedisLease

        return RedisLease(url, str(sweep))
    if isinstance(sweep, DiskFolder):
        return FileLease(Path(sweep.location))
    return FileLease(private_cache() / "leases" / hashlib.sha256(str(sweep).encode()).hexdigest())


@contextmanager
def holding_lease(sweep: Folder) -> Iterator[Progress]:
    """Gives a dict. Whatever is put in it is published by the thread that renews the lease."""
    lease, released = lease_of(sweep), threading.Event()
    if not lease.acquire():
        raise SweepError(f"This sweep is already running. Follow it with `medsweep status {sweep.name} --watch`.")
    progress: Progress = {}

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            lease.renew(dict(progress))

    thread = threading.Thread(target=renew, name="lease", daemon=True)
    thread.start()
    try:
        if isinstance(sweep, DiskFolder):
            sweep.remove_leftovers()
        yield progress
    finally:
        released.set()
        thread.join()
        lease.release()
