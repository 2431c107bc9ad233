import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from medsweep.storage.folder import Folder
from medsweep_datasets.outputs import private_file

_STAGED_NAMES = "." + "[0-9a-f]" * 32


class DiskFolder(Folder):
    """Its files and folders are closed to other accounts, unless the folder above them is a group's."""

    def remove_leftovers(self) -> None:
        """Delete the half-written files of killed processes. Nothing else may be writing here."""
        for file in Path(self.location).rglob(_STAGED_NAMES):
            with suppress(OSError):
                file.unlink()

    def _may_pass(self, error: Exception) -> bool:
        return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.ESTALE)

    def _names(self, path: str) -> list[str]:
        return [entry.name for entry in Path(path).iterdir()] if Path(path).is_dir() else []

    def _sizes(self, path: str) -> dict[str, int]:
        files = (file for file in Path(path).rglob("*") if file.is_file())
        return {file.relative_to(path).as_posix(): file.stat().st_size for file in files}

    def _size(self, path: str) -> int:
        return Path(path).stat().st_size

    def _exists(self, path: str) -> bool:
        return Path(path).exists()

    def _read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def _write(self, path: str, content: bytes) -> None:
        with _staged(Path(path), content) as staged:
            staged.replace(path)

    def _create(self, path: str, content: bytes) -> bool:
        with _staged(Path(path), content) as staged:
            try:
                os.link(staged, path)  # atomic, where checking and then writing is not
            except FileExistsError:
                return Path(path).read_bytes() == content  # our own write, if only an NFS server's reply was lost
        return True

    def _delete(self, path: str) -> None:
        if Path(path).is_dir():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)


@contextmanager
def _staged(path: Path, content: bytes) -> Iterator[Path]:
    staged = private_file(path.with_name(f".{uuid.uuid4().hex}"))
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)
