"""A folder on a disk or in S3, whose files appear whole or not at all."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from medsweep.activity import off_the_clock
from medsweep.console import say
from medsweep.errors import StorageError, StorageOutage
from medsweep.redaction import redacted
from medsweep_datasets.scratch import scratch_folder

Result = TypeVar("Result")

OUTAGE_PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 2


@off_the_clock()
def wait_out(attempt: Callable[[], Result], patience: float) -> Result:
    """Calls `attempt` again while it raises StorageOutage, for up to `patience` seconds."""
    deadline, has_warned = time.monotonic() + patience, False
    while True:
        try:
            return attempt()
        except StorageOutage as outage:
            if time.monotonic() >= deadline:
                raise
            if not has_warned:
                say(f"{str(outage).rstrip('.')}. Waiting for up to {patience / 60:.0f} minutes.")
                has_warned = True
        time.sleep(_RETRY_SECONDS)


@dataclass(frozen=True)
class Folder(ABC):
    """A missing file raises FileNotFoundError. Any other fault raises StorageError, or StorageOutage."""

    location: str
    patience: float = 0

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> Self:
        return replace(self, location=self._at(name))

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    def with_retries(self) -> Self:
        """The same folder for a running sweep, which waits out an outage or a full disk."""
        return replace(self, patience=OUTAGE_PATIENCE_SECONDS)

    def names(self, subfolder: str = "") -> list[str]:
        return sorted(name for name in self._try(self._names, subfolder) if not name.startswith("."))

    def sizes(self, subfolder: str = "") -> dict[str, int]:
        """Of every file at any depth, by its path from the subfolder."""
        return self._try(self._sizes, subfolder)

    def size(self, name: str = "") -> int:
        return self._try(self._size, name)

    def exists(self, name: str = "") -> bool:
        return self._try(self._exists, name)

    def read(self, name: str) -> bytes:
        return self._try(self._read, name)

    def write(self, name: str, content: bytes) -> None:
        self._try(self._write, name, content)

    def create(self, name: str, content: bytes) -> bool:
        """Write unless the file exists. Of two writers at once with different content, exactly one gets True."""
        return self._try(self._create, name, content)

    def delete(self, name: str) -> None:
        self._try(self._delete, name)

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        with scratch_folder() as scratch:
            for name in self.sizes():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(self.read(name))
            yield scratch

    def _at(self, name: str) -> str:
        return f"{self.location}/{name}" if name else self.location

    def _try(self, operation: Callable[..., Result], name: str, *arguments: Any) -> Result:
        def attempt() -> Result:
            try:
                return operation(self._at(name), *arguments)
            except Exception as error:  # S3's clients raise many kinds of their own
                if isinstance(error, FileNotFoundError) and operation in (self._read, self._size):
                    raise
                kind = StorageOutage if self._may_pass(error) else StorageError
                raise kind(redacted(f"Cannot use {self._at(name)}: {self._explain(error)}")) from None

        return wait_out(attempt, self.patience)

    def _explain(self, error: Exception) -> str:
        return str(error) or repr(error)

    @abstractmethod
    def _may_pass(self, error: Exception) -> bool: ...

    @abstractmethod
    def _names(self, path: str) -> list[str]: ...

    @abstractmethod
    def _sizes(self, path: str) -> dict[str, int]: ...

    @abstractmethod
    def _size(self, path: str) -> int: ...

    @abstractmethod
    def _exists(self, path: str) -> bool: ...

    @abstractmethod
    def _read(self, path: str) -> bytes: ...

    @abstractmethod
    def _write(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def _create(self, path: str, content: bytes) -> bool: ...

    @abstractmethod
    def _delete(self, path: str) -> None: ...
