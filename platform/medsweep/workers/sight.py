"""Every node that trains must see what the driver sees."""

from medsweep.storage.folder import Folder
from medsweep_datasets import InputError, Shards


def require_sight(node: str, stored: Folder, data: Shards) -> None:
    if not stored.exists():
        raise InputError(
            f"Ray node {node} cannot see the storage, {stored}. "
            "Set MEDSWEEP_STORAGE to s3://BUCKET/PREFIX, or to a folder that every node mounts."
        )
    if not data.is_reachable():
        raise InputError(
            f"Ray node {node} cannot see the shards of {data.manifest.name}. "
            "Run `dvc push`, or give --data an s3:// URI or a folder that every node mounts."
        )
