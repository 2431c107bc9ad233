"""The manifest of every data set that was swept, by digest, to tell later which patients a result has seen."""

from medsweep.storage.layout import storage_root
from medsweep_datasets.shards.manifest import Manifest, Split

SEEN_SPLITS: tuple[Split, ...] = ("train", "validation")  # that a sweep's choice depends on


def save_manifest(manifest: Manifest) -> None:
    """Shards that were prepared again may keep their digest, and gain fingerprints or their flags."""
    stored = load_manifest(manifest.digest)
    if stored is None or _extras(manifest) > _extras(stored):
        storage_root().write(_name(manifest.digest), manifest.to_json().encode())


def load_manifest(digest: str) -> Manifest | None:
    try:
        return Manifest.from_json(storage_root().read(_name(digest)), f"{storage_root()}/{_name(digest)}")
    except FileNotFoundError:
        return None


def _extras(manifest: Manifest) -> tuple[bool, bool]:
    return bool(manifest.fingerprints), manifest.prepared_with is not None


def _name(digest: str) -> str:
    return f"manifests/{digest}.json"
