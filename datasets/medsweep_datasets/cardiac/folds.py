from collections.abc import Mapping
from itertools import zip_longest

from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.shards.splits import split_patients

FOLDS = ("0", "1", "2", "authors", "official")
SPLIT_SEED = 0
LAST_TRAINING_PATIENT = 100  # ACDC's later release adds the challenge's test set, as 101 to 150

# The one split in the first author's code, gvalvano/sdnet.
_AUTHORS = {
    "validation": {1, 17, 18, 22, 25, 27, 32, 44, 49, 57, 79, 81, 84, 95, 96},
    "test": {5, 10, 24, 30, 36, 39, 41, 60, 64, 72, 73, 77, 78, 80, 82},
}


def split_fold(groups: Mapping[str, str], fold: str) -> dict[str, list[str]]:
    """Training patients take turns by group, so that any first few of them are a balanced labelled subset.

    Only "official" uses the patients after 100, as its test split. Its validation split is fold 0's.
    """
    earlier = {patient: group for patient, group in groups.items() if _number(patient) <= LAST_TRAINING_PATIENT}
    splits = split_patients(earlier, SPLIT_SEED, int(fold) if fold.isdigit() else 0)
    if fold == "authors":
        shuffled = [patient for split in splits.values() for patient in split]
        splits = {"train": [], "validation": [], "test": []}
        for patient in shuffled:
            splits[next((name for name in _AUTHORS if _number(patient) in _AUTHORS[name]), "train")].append(patient)
    elif fold == "official":
        splits |= {"train": splits["train"] + splits["test"], "test": sorted(groups.keys() - earlier.keys())}
    by_group = ([patient for patient in splits["train"] if groups[patient] == group] for group in GROUPS)
    return {**splits, "train": [patient for turn in zip_longest(*by_group) for patient in turn if patient]}


def _number(patient: str) -> int:
    return int(patient.removeprefix("patient"))
