import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folder:
    """Files that appear whole or not at all."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path / name)

    def names(self, subfolder: str = "") -> list[str]:
        folder = self.path / subfolder
        return (
            sorted(path.name for path in folder.iterdir() if not path.name.startswith(".")) if folder.is_dir() else []
        )

    def exists(self, name: str = "") -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        with self._staged(name, content) as staged:
            staged.replace(self.path / name)

    def create(self, name: str, content: bytes) -> bool:
        """Write unless the file exists. Of two writers at once, exactly one gets True."""
        with self._staged(name, content) as staged:
            try:
                os.link(staged, self.path / name)
            except FileExistsError:
                return False
        return True

    def delete(self, name: str) -> None:
        if (path := self.path / name).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    @contextmanager
    def _staged(self, name: str, content: bytes) -> Iterator[Path]:
        staged = (self.path / name).with_name(f".{uuid.uuid4().hex}")
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield staged
        finally:
            staged.unlink(missing_ok=True)
