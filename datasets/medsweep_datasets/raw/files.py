"""One walk over folders and archives, so that no reader cares how its files were unpacked."""

import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import fsspec

from medsweep_datasets.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_ARCHIVE_NESTING = 3

_ARCHIVE = re.compile(r".*\.(zip|tar|tgz|tar\.(gz|xz|bz2))", re.IGNORECASE)
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)


@dataclass(frozen=True)
class RawFile:
    path: str
    content: bytes

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name.lower()

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content)


@dataclass(frozen=True)
class DiskFile:
    """One that stays on disk, as it may not fit in memory. It may be compressed, as table.csv.gz is."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name.lower()

    def open(self) -> IO[bytes]:
        return fsspec.filesystem("file").open(self.path, compression="infer")


AnyFile = RawFile | DiskFile


@dataclass(frozen=True)
class FileSearch:
    """Files whose whole name matches `wanted`, except below names that contain a match of `unwanted`."""

    wanted: str
    unwanted: str | None = None

    def wants(self, name: str) -> bool:
        return bool(re.fullmatch(self.wanted, name, re.IGNORECASE))

    def under(self, root: Path) -> Iterator[RawFile]:
        """Search a folder, an archive or a single file. Only one file is in memory at a time."""
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        for path in self._loose_files(root) if root.is_dir() else [root]:
            yield from self._visit(path.as_posix(), path.stat().st_size, partial(_open_bytes, path), nesting=0)

    def _loose_files(self, root: Path) -> list[Path]:
        paths = []
        for folder, subfolders, names in os.walk(root, followlinks=True):
            subfolders[:] = [name for name in subfolders if not self._skips(name)]
            paths += [Path(folder, name) for name in names if not self._skips(name)]
        # Of several copies, the cheapest to read comes first.
        return sorted(
            filter(Path.is_file, paths),
            key=lambda path: (bool(_ARCHIVE.fullmatch(path.name)), "parquet" not in path.name, path),
        )

    def _skips(self, relative_path: str) -> bool:
        hidden = any(part.startswith(".") for part in PurePosixPath(relative_path).parts if part != "..")
        return hidden or bool(self.unwanted and re.search(self.unwanted, relative_path, re.IGNORECASE))

    def _visit(self, path: str, size: int, opened: Callable[[], IO[bytes] | None], nesting: int) -> Iterator[RawFile]:
        name = PurePosixPath(path).name
        is_archive = _ARCHIVE.fullmatch(name) and nesting < MAX_ARCHIVE_NESTING
        if not (is_archive or self.wants(name)):
            return
        if not is_archive and size > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and the limit for one file is 1 GiB. Split it.")
        stream = opened()
        assert stream is not None
        try:
            with stream:
                if is_archive:
                    for member, member_size, open_member in _members(name, stream):
                        if not self._skips(member):
                            yield from self._visit(f"{path}/{member}", member_size, open_member, nesting + 1)
                else:
                    yield RawFile(path, stream.read())
        except DAMAGE as error:
            raise InputError(f"{path} is damaged or incomplete ({cause_of(error)}). Download it again.") from None


def cause_of(error: Exception) -> str:
    """Why a file cannot be read. A library's own text may quote the file's content, so it is left out."""
    return getattr(error, "strerror", None) or type(error).__name__


def _open_bytes(path: Path) -> IO[bytes]:
    return path.open("rb")


def _members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None]]]:
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(stream) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, partial(zipped.open, entry)
    else:
        with tarfile.open(fileobj=stream) as tar:
            for member in tar:
                if member.isfile():
                    yield member.name, member.size, partial(tar.extractfile, member)
