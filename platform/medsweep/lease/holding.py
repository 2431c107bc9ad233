import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from medsweep import settings
from medsweep.errors import SweepError
from medsweep.lease.base import Lease, Progress
from medsweep.lease.file import FileLease
from medsweep.storage.disk import DiskFolder
from medsweep.storage.folder import Folder
from medsweep.storage.home import private_cache

_RENEW_SECONDS = 1


def lease_of(sweep: Folder) -> Lease:
    if url := settings.redis_url():
        from medsweep.lease.redis import RedisLease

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
