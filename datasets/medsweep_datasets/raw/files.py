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
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import fsspec

from medsweep_datasets.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_ARCHIVE_NESTING = 3
DEFAULT_ENCODING = "utf-8"

_ARCHIVE = re.compile(r".*\.(zip|tar|tgz|tar\.(gz|xz|bz2))", re.IGNORECASE)
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)


@dataclass(frozen=True)
class RawFile:
    path: str
    content: bytes
    sheet = None
    encoding = DEFAULT_ENCODING

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name.lower()

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content)


@dataclass(frozen=True)
class DiskFile:
    """One that stays on disk, as it may not fit in memory. It may be compressed, as table.csv.gz is."""

    location: Path
    member: str | None = None  # where `location` is an archive
    sheet: str | None = None  # of a workbook; by default, its first
    encoding: str = DEFAULT_ENCODING

    @property
    def path(self) -> str:
        """For messages."""
        return "/".join(filter(None, [str(self.location), self.member])) + f", sheet {self.sheet}" * bool(self.sheet)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member or self.location.name).name.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with archive_at(self.location) if self.member else nullcontext(fsspec.filesystem("file")) as files:
            compression = fsspec.utils.infer_compression(self.name)
            with files.open(self.member or self.location, compression=compression) as stream:
                yield stream


@contextmanager
def archive_at(path: Path) -> Iterator[fsspec.AbstractFileSystem]:
    kind = "zip" if path.suffix.lower() == ".zip" else "tar"
    with path.open("rb") as stream:
        yield fsspec.filesystem(kind, fo=stream, skip_instance_cache=True)


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.fullmatch(name))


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
        for path in self.loose_files(root) if root.is_dir() else [root]:
            yield from self._visit(path.as_posix(), path.stat().st_size, partial(_open_bytes, path), nesting=0)

    def loose_files(self, root: Path) -> list[Path]:
        paths = []
        for folder, subfolders, names in os.walk(root, followlinks=True):
            subfolders[:] = [name for name in subfolders if not self.skips(name)]
            paths += [Path(folder, name) for name in names if not self.skips(name)]
        # Of several copies, the cheapest to read comes first.
        return sorted(
            filter(Path.is_file, paths),
            key=lambda path: (is_archive(path.name), "parquet" not in path.name, path),
        )

    def skips(self, relative_path: str) -> bool:
        hidden = any(part.startswith(".") for part in PurePosixPath(relative_path).parts if part not in (".", ".."))
        return hidden or bool(self.unwanted and re.search(self.unwanted, relative_path, re.IGNORECASE))

    def _visit(self, path: str, size: int, opened: Callable[[], IO[bytes] | None], nesting: int) -> Iterator[RawFile]:
        name = PurePosixPath(path).name
        is_packed = is_archive(name) and nesting < MAX_ARCHIVE_NESTING
        if not (is_packed or self.wants(name)):
            return
        if not is_packed and size > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and the limit for one file is 1 GiB. Split it.")
        stream = opened()
        assert stream is not None
        try:
            with stream:
                if is_packed:
                    for member, member_size, open_member in _members(name, stream):
                        if not self.skips(member):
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
