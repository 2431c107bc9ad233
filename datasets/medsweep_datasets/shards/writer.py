import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from medsweep_datasets.errors import InputError
from medsweep_datasets.shards.manifest import MANIFEST_FILE, Manifest, ShardFile, Split


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards: list[ShardFile] = []

    def add(self, split: Split, arrays: Mapping[str, np.ndarray]) -> None:
        number = sum(shard.split == split for shard in self._shards)
        name = f"{split}-{number:05d}.safetensors"
        content = safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in arrays.items()})
        (self.folder / name).write_bytes(content)
        self._shards.append(ShardFile(name, split, len(content), hashlib.sha256(content).hexdigest()))

    def finish(self, **description: Any) -> Manifest:
        manifest = Manifest(shards=self._shards, **description)
        (self.folder / MANIFEST_FILE).write_text(manifest.to_json(), encoding="utf-8")
        return manifest


def make_way_for_shards(out: Path) -> Path:
    out = out.resolve()
    if out.exists() and not _holds_only_shards(out):
        raise InputError(f"{out} holds something other than shards. Give --out a new or empty folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


@contextmanager
def writing_shards(out: Path) -> Iterator[ShardWriter]:
    """Build a data set beside `out`, and let it replace earlier shards there only once it is whole."""
    out = make_way_for_shards(out)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
        building = Path(scratch, "shards")
        building.mkdir()
        yield ShardWriter(building)
        if out.exists():
            shutil.rmtree(out)
        building.rename(out)


def _holds_only_shards(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    names = {path.name for path in folder.iterdir()}
    shards = {path.name for path in folder.glob("*-[0-9][0-9][0-9][0-9][0-9].safetensors")}
    return not names or (bool(shards) and names == shards | {MANIFEST_FILE})
