from collections.abc import Mapping
from itertools import zip_longest

from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.shards.splits import split_patients

FOLDS = ("0", "1", "2", "authors")
SPLIT_SEED = 0

# The one split in the first author's code, gvalvano/sdnet. It covers patients 1 to 100.
_AUTHORS_LAST_PATIENT = 100
_AUTHORS = {
    "validation": {1, 17, 18, 22, 25, 27, 32, 44, 49, 57, 79, 81, 84, 95, 96},
    "test": {5, 10, 24, 30, 36, 39, 41, 60, 64, 72, 73, 77, 78, 80, 82},
}


def split_fold(groups: Mapping[str, str], fold: str) -> dict[str, list[str]]:
    """Training patients take turns by group, so that any first few of them are a balanced labelled subset."""
    if fold == "authors":
        shuffled = [patient for split in split_patients(groups, SPLIT_SEED).values() for patient in split]
        splits: dict[str, list[str]] = {"train": [], "validation": [], "test": []}
        for patient in shuffled:
            if (number := int(patient.removeprefix("patient"))) <= _AUTHORS_LAST_PATIENT:
                splits[next((name for name in _AUTHORS if number in _AUTHORS[name]), "train")].append(patient)
    else:
        splits = split_patients(groups, SPLIT_SEED, int(fold))
    by_group = ([patient for patient in splits["train"] if groups[patient] == group] for group in GROUPS)
    return {**splits, "train": [patient for turn in zip_longest(*by_group) for patient in turn if patient]}
