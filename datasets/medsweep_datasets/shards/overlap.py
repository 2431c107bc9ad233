"""Which patients two data sets have in common."""

from collections.abc import Sequence

from medsweep_datasets.readers import READERS
from medsweep_datasets.shards.manifest import Manifest, Split
from medsweep_datasets.shards.units import unit_of


def shared_patients(swept: Manifest, splits: Sequence[Split], other: Manifest, split: Split) -> list[str]:
    """The patients of `other`'s split who are in `swept`'s splits too, by their id or by a stay's or scan's content."""
    seen = {patient for name in splits for patient in swept.splits.get(name, ())}
    ids = seen if share_numbering(swept, other) else set()
    contents = {fingerprint for patient in seen for fingerprint in swept.fingerprints.get(patient, ())}
    return [
        patient
        for patient in other.splits[split]
        if patient in ids or not contents.isdisjoint(other.fingerprints.get(patient, ()))
    ]


def share_numbering(first: Manifest, second: Manifest) -> bool:
    """Whether an id means the same person in both. Two hospitals may well number their patients alike."""
    if have_two_sources(first, second):
        return False
    reader = READERS.get(first.settings.get("source", ""))
    if reader is None or reader.is_published or not (first.fingerprints and second.fingerprints):
        return True
    if any(set(hashes) & set(second.fingerprints.get(id, ())) for id, hashes in first.fingerprints.items()):
        return True
    # Content cannot show a patient's second stay, so a name says whether both come from one hospital.
    are_unnamed_stays = first.name == reader.name and "stays" in (unit_of(first), unit_of(second))
    return first.name == second.name and not are_unnamed_stays


def have_two_sources(first: Manifest, second: Manifest) -> bool:
    return len({(one.settings.get("source"), "-simulated" in one.name) for one in (first, second)}) > 1
