import hashlib
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import fsspec
import numpy as np
import safetensors.numpy

from medsweep_datasets.errors import InputError
from medsweep_datasets.shards.manifest import MANIFEST_FILE, Manifest, ShardFile, Split

Loaded = TypeVar("Loaded")


class Shards:
    """A prepared data set in a folder or at a URI. A shard is opened only when its split is asked for."""

    def __init__(self, location: str | Path) -> None:
        self._filesystem, self._folder = fsspec.url_to_fs(str(location))
        self._loaded: dict[Hashable, Any] = {}
        path = f"{self._folder}/{MANIFEST_FILE}"
        if not self.is_reachable():
            raise InputError(
                f"{location} is not a folder of shards: it has no {MANIFEST_FILE}. "
                "If it holds raw files, make shards from them with `medsweep prepare`."
            )
        self.manifest = Manifest.from_json(self._filesystem.cat_file(path), path)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loaded": {}}

    def is_reachable(self) -> bool:
        return self._filesystem.isfile(f"{self._folder}/{MANIFEST_FILE}")

    def read(self, split: Split) -> Iterator[dict[str, np.ndarray]]:
        """The split's shards, whose patients follow the order of `manifest.splits[split]`."""
        for shard in self.manifest.shards:
            if shard.split == split:
                yield safetensors.numpy.load(self._content(shard))

    def cached(self, load: Callable[..., Loaded], *arguments: Hashable) -> Loaded:
        """`load(self, *arguments)`, computed once in a process and shared by all its trials."""
        key = (load.__module__, load.__qualname__, arguments)
        if key not in self._loaded:
            self._loaded[key] = load(self, *arguments)
        return self._loaded[key]

    def verify(self) -> None:
        """Check every shard's size, and the hash of those at hand. The test shards stay unopened."""
        for shard in self.manifest.shards:
            if (size := self._size(shard)) != shard.size:
                raise self._damaged(shard, f"is truncated or damaged: it has {size:,} bytes, not {shard.size:,}")
            if shard.split != "test" and self._is_near(shard):
                self._content(shard)

    def _content(self, shard: ShardFile) -> bytes:
        content = self._fetch(shard)
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise self._damaged(shard, "is damaged: its hash differs from the manifest's")
        return content

    def _path(self, shard: ShardFile) -> str:
        return f"{self._folder}/{shard.name}"

    def _is_near(self, shard: ShardFile) -> bool:
        return True

    def _size(self, shard: ShardFile) -> int:
        if not self._filesystem.isfile(self._path(shard)):
            raise self._damaged(shard, "is missing")
        return self._filesystem.size(self._path(shard))

    def _fetch(self, shard: ShardFile) -> bytes:
        return self._filesystem.cat_file(self._path(shard))

    def _damaged(self, shard: ShardFile, fault: str) -> InputError:
        advice = "Restore it with `dvc checkout --force`, or prepare the data again."
        return InputError(f"Shard {self._path(shard)} {fault}. {advice}")
