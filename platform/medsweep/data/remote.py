from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from medsweep.data.cache import cached
from medsweep.storage.folder import Folder
from medsweep.storage.layout import open_folder
from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import MANIFEST_FILE, Manifest, ShardFile


@dataclass(frozen=True)
class Places:
    """Where one file may be. A node reads the local one if it sees it."""

    local: str | None = None
    remote: str | None = None

    @property
    def is_here(self) -> bool:
        return self.local is not None and Path(self.local).is_file()

    @property
    def file(self) -> Folder:
        return open_folder((self.local if self.is_here else self.remote or self.local) or "")


class RemoteShards(Shards):
    """Shards that a node fetches once, into its cache. `places` has each file by name, the manifest included."""

    def __init__(self, places: Mapping[str, Places], missing_advice: str) -> None:
        self._places, self._missing_advice, self._loaded = places, missing_advice, {}
        manifest = places[MANIFEST_FILE].file
        try:
            self.manifest = Manifest.from_json(manifest.read(""), str(manifest))
        except FileNotFoundError:
            raise InputError(f"{manifest} is missing. {missing_advice}") from None

    def is_reachable(self) -> bool:
        return self._places[MANIFEST_FILE].file.with_retries().exists()

    def _path(self, shard: ShardFile) -> str:
        return str(self._places[shard.name].file)

    def _local_manifest(self) -> Path | None:
        places = self._places[MANIFEST_FILE]
        return Path(places.local) if places.local and places.is_here else None

    def _is_near(self, shard: ShardFile) -> bool:
        return self._places[shard.name].is_here

    def _size(self, shard: ShardFile) -> int:
        try:
            return self._places[shard.name].file.size()
        except FileNotFoundError:
            raise InputError(f"Shard {self._path(shard)} is missing. {self._missing_advice}") from None

    def _fetch(self, shard: ShardFile) -> bytes:
        file = self._places[shard.name].file.with_retries()
        return file.read("") if self._is_near(shard) else cached(shard.sha256, lambda: file.read(""))


def shards_in(folder: Folder) -> RemoteShards:
    places = {name: Places(remote=str(folder / name)) for name in (MANIFEST_FILE, *folder.names())}
    shards = RemoteShards(places, "--data needs a folder that `medsweep prepare` wrote, with all of its files.")
    places |= {shard.name: Places(remote=str(folder / shard.name)) for shard in shards.manifest.shards}
    return shards
