"""The manifest of every data set that was swept, by digest, to tell later which patients a result has seen."""

from collections.abc import Sequence

from medsweep.storage.layout import storage_root
from medsweep_datasets.shards.manifest import Manifest, Split

SEEN_SPLITS: tuple[Split, ...] = ("train", "validation")  # that a sweep's choice depends on


def save_manifest(manifest: Manifest) -> None:
    """Shards that were prepared again may have the same digest, and fingerprints that the stored copy lacks."""
    stored = load_manifest(manifest.digest)
    if stored is None or (manifest.fingerprints and not stored.fingerprints):
        storage_root().write(_name(manifest.digest), manifest.to_json().encode())


def load_manifest(digest: str) -> Manifest | None:
    try:
        return Manifest.from_json(storage_root().read(_name(digest)), f"{storage_root()}/{_name(digest)}")
    except FileNotFoundError:
        return None


def have_one_publisher(first: Manifest, second: Manifest) -> bool:
    """Only then does an id mean the same person in both."""
    return len({(one.settings.get("source"), "-simulated" in one.name) for one in (first, second)}) == 1


def shared_patients(swept: Manifest, splits: Sequence[Split], other: Manifest, split: Split) -> list[str]:
    """The patients of `other`'s split who are in `swept`'s splits too, by their id or by a stay's or scan's content."""
    seen = {patient for name in splits for patient in swept.splits.get(name, ())}
    ids = seen if have_one_publisher(swept, other) else set()
    contents = {fingerprint for patient in seen for fingerprint in swept.fingerprints.get(patient, ())}
    return [
        patient
        for patient in other.splits[split]
        if patient in ids or not contents.isdisjoint(other.fingerprints.get(patient, ()))
    ]


def _name(digest: str) -> str:
    return f"manifests/{digest}.json"
