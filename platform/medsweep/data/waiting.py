"""Shards that a sweep has checked and then cannot read are the storage's fault, and never a trial's."""

from functools import partial

from medsweep.errors import StorageError, StorageOutage
from medsweep.storage import folder
from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import ShardFile


class DamagedShard(StorageError, InputError):
    """Bad input, which no retry mends, and yet no trial's fault."""


class WaitingShards(Shards):
    """Once `verify` has passed, a shard that is missing, unreadable or half copied is waited for like an outage."""

    _is_verified = False

    def verify(self) -> None:
        self._is_verified = False
        super().verify()
        self._is_verified = True

    def _content(self, shard: ShardFile) -> bytes:
        if not self._is_verified:
            return super()._content(shard)
        return folder.wait_out(partial(self._read_once, shard), folder.OUTAGE_PATIENCE_SECONDS)

    def _read_once(self, shard: ShardFile) -> bytes:
        try:
            content = self._fetch(shard)
        except OSError as error:
            raise StorageOutage(f"Cannot read shard {self._path(shard)}: {error.strerror or 'it is missing'}") from None
        if len(content) < shard.size:
            raise StorageOutage(f"Cannot read shard {self._path(shard)}: it is truncated")
        try:
            return self._intact(shard, content)
        except InputError as error:
            raise DamagedShard(str(error)) from None


def waiting(shards: Shards) -> Shards:
    """Plain shards as WaitingShards. A subclass has its own way to read, and stays as it is."""
    if type(shards) is not Shards:
        return shards
    same = WaitingShards.__new__(WaitingShards)
    vars(same).update(vars(shards))
    return same
