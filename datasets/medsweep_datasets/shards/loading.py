import hashlib
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem

from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs.locks import try_lock
from medsweep_datasets.outputs.staging import READY_FOLDER
from medsweep_datasets.shards.manifest import MANIFEST_FILE, Manifest, ShardFile, Split

Loaded = TypeVar("Loaded")

_RETRY_SECONDS = 0.05


class Shards:
    """A prepared data set in a folder or at a URI. A shard is opened only when its split is asked for."""

    def __init__(self, location: str | Path) -> None:
        self._filesystem, self._folder = fsspec.url_to_fs(str(location))
        self._loaded: dict[Hashable, Any] = {}
        path = self._file(MANIFEST_FILE)
        if not self.is_reachable():
            raise InputError(
                f"{location} is not a folder of shards: it has no {MANIFEST_FILE}. "
                "If it holds raw files, make shards from them with `medsweep prepare`."
            )
        self.manifest = Manifest.from_json(self._filesystem.cat_file(path), path)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loaded": {}}

    def is_reachable(self) -> bool:
        return self._filesystem.isfile(self._file(MANIFEST_FILE))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Make `prepare` refuse to replace these shards until the block ends. It needs no right to write."""
        with ExitStack() as on_exit:
            while path := self._local_manifest():
                file = on_exit.enter_context(path.open("rb"))
                if try_lock(file, shared=True):
                    break
                file.close()
                time.sleep(_RETRY_SECONDS)  # `prepare` holds it only while it looks, and while it moves files
            self._require_same_manifest()
            yield

    def read(self, split: Split) -> Iterator[dict[str, np.ndarray]]:
        """The split's shards, whose patients follow the order of `manifest.splits[split]`."""
        for shard in self.manifest.shards:
            if shard.split == split:
                yield safetensors.numpy.load(self._content(shard))

    def cached(self, load: Callable[..., Loaded], *arguments: Hashable) -> Loaded:
        """`load(self, *arguments)`, computed once in a process and shared by all its trials."""
        # A lambda is a new object each time that its line runs, so a function is known by its code and captured values.
        code, captured = _code_and_captured(load)
        key = (code, tuple(map(id, captured)), arguments)
        if key not in self._loaded:
            self._loaded[key] = load(self, *arguments), captured  # kept, so that no other object gets their ids
        return self._loaded[key][0]

    def verify(self) -> None:
        """Check every shard's size, and the hash of those at hand. The test shards stay unopened."""
        for shard in self.manifest.shards:
            if (size := self._size(shard)) != shard.size:
                raise self._damaged(shard, f"is truncated or damaged: it has {size:,} bytes, not {shard.size:,}")
            if shard.split != "test" and self._is_near(shard):
                self._content(shard)

    def _content(self, shard: ShardFile) -> bytes:
        return self._intact(shard, self._fetch(shard))

    def _intact(self, shard: ShardFile, content: bytes) -> bytes:
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise self._damaged(shard, "is damaged: its hash differs from the manifest's")
        return content

    def _path(self, shard: ShardFile) -> str:
        return self._file(shard.name)

    def _file(self, name: str) -> str:
        """If `prepare` was killed while it moved whole new shards into place, the rest are read where they wait."""
        waiting = f"{self._folder}/{READY_FOLDER}/{name}"
        return waiting if self._filesystem.isfile(waiting) else f"{self._folder}/{name}"

    def _local_manifest(self) -> Path | None:
        is_here = isinstance(self._filesystem, LocalFileSystem) and self.is_reachable()
        return Path(self._file(MANIFEST_FILE)) if is_here else None

    def _require_same_manifest(self) -> None:
        with suppress(FileNotFoundError):
            path = self._local_manifest()
            if path and Manifest.from_json(path.read_bytes(), str(path)).digest != self.manifest.digest:
                raise InputError(
                    f"The shards in {path.parent} were replaced after this command opened them. To go on with the "
                    f"earlier ones (digest {self.manifest.digest[:8]}), restore them and run it again."
                )

    def _is_near(self, shard: ShardFile) -> bool:
        return True

    def _size(self, shard: ShardFile) -> int:
        if not self._filesystem.isfile(self._path(shard)):
            raise self._damaged(shard, "is missing")
        return self._filesystem.size(self._path(shard))

    def _fetch(self, shard: ShardFile) -> bytes:
        return self._filesystem.cat_file(self._path(shard))

    def _damaged(self, shard: ShardFile, fault: str) -> InputError:
        self._require_same_manifest()
        advice = "Restore it with `dvc checkout --force`, or prepare the data again."
        return InputError(f"Shard {self._path(shard)} {fault}. {advice}")


def _code_and_captured(load: Callable[..., Any]) -> tuple[Hashable, list[Any]]:
    if not isinstance(load, FunctionType):
        return load, []
    defaults = [*(load.__defaults__ or ()), *(load.__kwdefaults__ or {}).values()]
    return load.__code__, [load.__globals__, *defaults, *(cell.cell_contents for cell in load.__closure__ or ())]
