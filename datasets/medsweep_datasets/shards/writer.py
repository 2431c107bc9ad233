import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from medsweep_datasets.outputs.staging import Staging
from medsweep_datasets.shards.destination import preparing
from medsweep_datasets.shards.manifest import MANIFEST_FILE, Manifest, ShardFile, Split


class ShardWriter:
    """Stages a data set's shards, and then its manifest. `scratch` is a private folder for spools."""

    def __init__(self, files: Staging, flags: list[str] | None = None) -> None:
        self.scratch, self._flags = files.scratch, flags
        self.manifest: Manifest | None = None
        self._files = files
        self._shards: list[ShardFile] = []

    def add(self, split: Split, arrays: Mapping[str, np.ndarray]) -> None:
        number = sum(shard.split == split for shard in self._shards)
        name = f"{split}-{number:05d}.safetensors"
        content = safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in arrays.items()})
        self._files.path(name).write_bytes(content)
        self._shards.append(ShardFile(name, split, len(content), hashlib.sha256(content).hexdigest()))

    def finish(self, **description: Any) -> Manifest:
        self.manifest = Manifest(shards=self._shards, prepared_with=self._flags, **description)
        self._files.path(MANIFEST_FILE).write_text(self.manifest.to_json(), encoding="utf-8")
        return self.manifest


@contextmanager
def writing_shards(out: Path) -> Iterator[ShardWriter]:
    """Build a data set for `out`. It replaces earlier shards of the same data there, and only once it is whole."""
    with preparing(out) as destination:
        writer = ShardWriter(destination.files, destination.flags)
        yield writer
        if writer.manifest:
            destination.replace_with(writer.manifest)
