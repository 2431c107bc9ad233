from collections.abc import Mapping
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path

from medsweep.data.cache import cached
from medsweep.data.waiting import WaitingShards
from medsweep.storage.disk import DiskFolder
from medsweep.storage.folder import Folder
from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import MANIFEST_FILE, Manifest, ShardFile


@dataclass(frozen=True)
class Places:
    """Where one file may be, and what to do if it is in none. A node reads the first local one that it sees."""

    local: tuple[str, ...]
    remote: Folder | None
    advice: str

    def __str__(self) -> str:
        return str(self.here or self.remote or self.local[0])

    @property
    def here(self) -> Path | None:
        return next((Path(path) for path in self.local if isfile(path)), None)  # noqa: PTH113 (Path's may raise)

    def exists(self) -> bool:
        return bool(self.here or (self.remote and self.remote.with_retries().exists()))

    def size(self) -> int:
        return here.stat().st_size if (here := self.here) else self._required_remote().size()

    def read(self) -> bytes:
        return here.read_bytes() if (here := self.here) else self._required_remote().read("")

    def download(self) -> bytes:
        """From the remote, through any outage. On a disk it raises OSError, as a local file does."""
        remote = self._required_remote()
        return Path(remote.location).read_bytes() if isinstance(remote, DiskFolder) else remote.with_retries().read("")

    def missing(self, what: str) -> InputError:
        return InputError(f"{what} {self} is missing. {self.advice}")

    def _required_remote(self) -> Folder:
        if self.remote is None:
            raise FileNotFoundError(str(self))
        return self.remote


class RemoteShards(WaitingShards):
    """Shards that a node fetches once, into its cache. `places` has each file by name, the manifest included."""

    def __init__(self, places: Mapping[str, Places]) -> None:
        self._places, self._loaded = places, {}
        manifest = places[MANIFEST_FILE]
        try:
            self.manifest = Manifest.from_json(manifest.read(), str(manifest))
        except FileNotFoundError:
            raise manifest.missing("The manifest") from None

    @property
    def missing_advice(self) -> str:
        return self._places[MANIFEST_FILE].advice

    def is_reachable(self) -> bool:
        return all(self._places[shard.name].exists() for shard in self.manifest.shards)

    def _path(self, shard: ShardFile) -> str:
        return str(self._places[shard.name])

    def _local_manifest(self) -> Path | None:
        return self._places[MANIFEST_FILE].here

    def _is_near(self, shard: ShardFile) -> bool:
        return self._places[shard.name].here is not None

    def _size(self, shard: ShardFile) -> int:
        try:
            return self._places[shard.name].size()
        except FileNotFoundError:
            raise self._places[shard.name].missing("Shard") from None

    def _fetch(self, shard: ShardFile) -> bytes:
        places = self._places[shard.name]
        return here.read_bytes() if (here := places.here) else cached(shard.sha256, places.download)


def shards_in(folder: Folder) -> RemoteShards:
    def place(name: str) -> Places:
        return Places((), folder / name, "--data needs a folder that `medsweep prepare` wrote, with all of its files.")

    folder.names()  # which tells a missing bucket from a missing file
    places = {MANIFEST_FILE: place(MANIFEST_FILE)}
    shards = RemoteShards(places)
    places |= {shard.name: place(shard.name) for shard in shards.manifest.shards}
    return shards
