from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets.cardiac.folds import split_fold
from medsweep_datasets.cardiac.patients import GROUPS, labelled_count

HUNDRED = {f"patient{number + 1:03d}": GROUPS[number // 20] for number in range(100)}
LATER = {f"patient{number}": GROUPS[number % 5] for number in range(101, 151)}


@given(st.lists(st.sampled_from(GROUPS), min_size=15, max_size=100))
def test_folds_split_every_patient_once_and_have_disjoint_test_sets(groups):
    patients = {f"patient{number:03d}": group for number, group in enumerate(groups, 1)}
    folds = [split_fold(patients, fold) for fold in "012"]
    for splits in folds:
        assert sorted(patient for split in splits.values() for patient in split) == sorted(patients)
    tested = [patient for splits in folds for patient in splits["test"]]
    assert len(set(tested)) == len(tested)


def test_each_group_is_split_14_3_3_and_the_labelled_subsets_are_balanced():
    splits = split_fold(HUNDRED, "1")
    for name, each in (("train", 14), ("validation", 3), ("test", 3)):
        assert Counter(HUNDRED[patient] for patient in splits[name]) == dict.fromkeys(GROUPS, each)
    assert [labelled_count(70, fraction) for fraction in (1, 0.25, 0.125, 0.06, 0.03)] == [70, 18, 9, 4, 2]
    assert [HUNDRED[patient] for patient in splits["train"]] == [*GROUPS] * 14


def test_the_authors_split_leaves_out_the_later_patients():
    splits = split_fold({**HUNDRED, "patient101": "NOR"}, "authors")
    assert [len(split) for split in splits.values()] == [70, 15, 15]
    assert {"patient005", "patient082"} <= set(splits["test"])


def test_the_later_releases_test_patients_are_in_no_fold_and_are_a_test_split_of_their_own():
    for fold in "012":
        splits = split_fold(HUNDRED | LATER, fold)
        assert splits == split_fold(HUNDRED, fold)
        assert labelled_count(len(splits["train"]), 0.06) == 4
    official = split_fold(HUNDRED | LATER, "official")
    assert official["test"] == [*LATER]
    assert official["validation"] == split_fold(HUNDRED, "0")["validation"]
    assert sorted(official["train"] + official["validation"]) == [*HUNDRED]
