import hashlib
from collections import defaultdict
from collections.abc import Hashable, Mapping

from medsweep_datasets.shards.manifest import SPLITS

HELD_OUT_SHARE = 0.15


def split_patients(strata: Mapping[str, Hashable], seed: int, fold: int = 0) -> dict[str, list[str]]:
    """Split patient ids 70/15/15 within each stratum. Folds 0, 1 and 2 have disjoint test sets.

    The order within a split is a seeded shuffle that ignores the order of `strata`, so a split's first
    patients are a fixed random sample of it.
    """

    def shuffled_position(patient: str) -> bytes:
        return hashlib.sha256(f"{seed}:{patient}".encode()).digest()

    members = defaultdict(list)
    for patient in sorted(strata, key=shuffled_position):
        members[strata[patient]].append(patient)

    splits: dict[str, list[str]] = {split: [] for split in SPLITS}
    for patients in members.values():
        held_out = max(1, round(HELD_OUT_SHARE * len(patients))) if len(patients) >= len(SPLITS) else 0
        turned = patients[fold * held_out :] + patients[: fold * held_out]
        splits["test"] += turned[:held_out]
        splits["validation"] += turned[held_out : 2 * held_out]
        splits["train"] += turned[2 * held_out :]

    # A second shuffle: the first would put a small stratum's training patients in a block of their own.
    return {
        split: sorted(patients, key=lambda patient: shuffled_position(f"{patient}:order"))
        for split, patients in splits.items()
    }
