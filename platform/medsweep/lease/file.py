import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from filelock import BaseFileLock, Timeout

from medsweep.lease.base import Lease, Progress
from medsweep.storage.home import private_lock
from medsweep_datasets.outputs import private_file

# `holder` takes the lock for an instant, and must not turn a driver away.
_PATIENCE_SECONDS = 1


class FileLease(Lease):
    """Seen only where its folder is. The system frees it when its holder dies."""

    def __init__(self, folder: Path) -> None:
        self._progress = folder / "progress.json"

    @cached_property
    def _lock(self) -> BaseFileLock:
        return private_lock(self._progress.with_name("driver.lock"))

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
