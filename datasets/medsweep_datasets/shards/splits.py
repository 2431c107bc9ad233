import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from medsweep_datasets.errors import InputError
from medsweep_datasets.shards.manifest import SPLITS

HELD_OUT_SHARE = 0.15


def split_patients(strata: Mapping[str, Hashable], seed: int, fold: int = 0) -> dict[str, list[str]]:
    """Split patient ids 70/15/15 within each stratum. Folds 0, 1 and 2 have disjoint test sets.

    The order within a split is a seeded shuffle that ignores the order of `strata`, so a split's first
    patients are a fixed random sample of it.
    """
    members = defaultdict(list)
    for patient in shuffled(strata, seed):
        members[strata[patient]].append(patient)

    splits: dict[str, list[str]] = {split: [] for split in SPLITS}
    for patients in members.values():
        held_out = max(1, round(HELD_OUT_SHARE * len(patients))) if len(patients) >= len(SPLITS) else 0
        turned = patients[fold * held_out :] + patients[: fold * held_out]
        splits["test"] += turned[:held_out]
        splits["validation"] += turned[held_out : 2 * held_out]
        splits["train"] += turned[2 * held_out :]

    # A second shuffle: the first would put a small stratum's training patients in a block of their own.
    return {split: shuffled(patients, seed, ":order") for split, patients in splits.items()}


def shuffled(names: Iterable[str], seed: int, salt: str = "") -> list[str]:
    """In an order that does not depend on the one given."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed}:{name}{salt}".encode()).digest())


def joined_by_content(patients: Mapping[str, str], fingerprints: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each record's patient, where two who share a fingerprint are one. That one keeps the earlier id."""
    place = {patient: number for number, patient in enumerate(dict.fromkeys(patients.values()))}
    same_as = {patient: patient for patient in place}

    def settled(patient: str) -> str:
        while same_as[patient] != patient:
            patient = same_as[patient]
        return patient

    holder: dict[str, str] = {}
    for record, patient in patients.items():
        for fingerprint in fingerprints.get(record, ()):
            first, second = sorted(
                map(settled, (holder.setdefault(fingerprint, patient), patient)), key=place.__getitem__
            )
            same_as[second] = first
    return {record: settled(patient) for record, patient in patients.items()}


def split_with_copies(
    strata: Mapping[str, Hashable], fingerprints: Mapping[str, Iterable[str]], seed: int
) -> dict[str, list[str]]:
    """As `split_patients`, with those who share a fingerprint in one split, so that no copy tests its original."""
    copies = defaultdict(list)
    for patient, original in joined_by_content({patient: patient for patient in sorted(strata)}, fingerprints).items():
        copies[original].append(patient)
    splits = split_patients({original: strata[original] for original in copies}, seed)
    return {split: [patient for one in originals for patient in copies[one]] for split, originals in splits.items()}


def split_as_given(
    given: Mapping[str, str], strata: Mapping[str, Hashable], fingerprints: Mapping[str, Iterable[str]], seed: int
) -> dict[str, list[str]]:
    """Each patient in their `given` split. If none is for validation, 15% of the training patients are."""
    originals = joined_by_content({patient: patient for patient in sorted(given)}, fingerprints)
    if copies := sum(given[patient] != given[original] for patient, original in originals.items()):
        raise InputError(
            f"The split that was given has {copies:,} patients with the same measurements as one in another split, so "
            "a copy would test its original. Give the copies one --patient id and one split, or remove them."
        )
    members = {split: [patient for patient in given if given[patient] == split] for split in SPLITS}
    if not members["validation"]:
        drawn = split_with_copies({patient: strata[patient] for patient in members["train"]}, fingerprints, seed)
        members |= {"train": drawn["train"] + drawn["test"], "validation": drawn["validation"]}
    if empty := [split for split in SPLITS if not members[split]]:
        raise InputError(f"The split that was given leaves no stay with a measurement for {' or '.join(empty)}.")
    return {split: shuffled(patients, seed, ":order") for split, patients in members.items()}
