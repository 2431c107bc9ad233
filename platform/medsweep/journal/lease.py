"""Tells a running sweep from an interrupted one. The journal's create-only segments are the real fence."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from medsweep.errors import SweepError
from medsweep.storage.folder import Folder

# `is_held` takes the lock for an instant, and must not turn a driver away.
_PATIENCE_SECONDS = 1


@contextmanager
def holding_lease(sweep: Folder) -> Iterator[None]:
    lock = _lock(sweep)
    try:
        lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        raise SweepError(
            f"This sweep is already running. Follow it with `medsweep status {sweep.path.name}`."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_held(sweep: Folder) -> bool:
    try:
        with _lock(sweep).acquire(timeout=0.05):
            return False
    except Timeout:
        return True


def _lock(sweep: Folder) -> FileLock:
    return FileLock(sweep.path / "driver.lock")
