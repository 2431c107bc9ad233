"""How often test patients have been scored. Each look lets a choice be fitted to them."""

from medsweep.storage.folder import Folder
from medsweep.storage.layout import storage_root
from medsweep.storage.manifests import load_manifest
from medsweep_datasets.shards.overlap import shared_patients


def record_test_opening(digest: str, opening: str) -> int:
    """Count an opening of this data's test split, once however often it is retried, and return the total."""
    _openings().create(f"{digest}/{opening}", b"")
    return count_test_openings(digest)


def count_test_openings(digest: str) -> int:
    """The openings of every test split that shares a patient with this one, so preparing again resets nothing."""
    ours = load_manifest(digest)

    def shares_a_patient(other: str) -> bool:
        theirs = ours and load_manifest(other)
        return bool(ours and theirs and shared_patients(theirs, ["test"], ours, "test"))

    opened = [other for other in _openings().names() if other == digest or shares_a_patient(other)]
    return sum(len(_openings().names(other)) for other in opened)


def _openings() -> Folder:
    return storage_root().with_retries() / "test-openings"
