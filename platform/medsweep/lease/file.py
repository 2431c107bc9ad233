import json
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from medsweep.lease.base import Lease, Progress

# `holder` takes the lock for an instant, and must not turn a driver away.
_PATIENCE_SECONDS = 1


class FileLease(Lease):
    """Seen only where its folder is. The system frees it when its holder dies."""

    def __init__(self, folder: Path) -> None:
        self._lock, self._progress = FileLock(folder / "driver.lock"), folder / "progress.json"

    def acquire(self) -> bool:
        try:
            self._lock.acquire(timeout=_PATIENCE_SECONDS)
        except Timeout:
            return False
        self.renew({})
        return True

    def renew(self, progress: Progress) -> None:
        with suppress(OSError):
            staged = self._progress.with_suffix(".new")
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
