from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets.shards.splits import split_patients


@given(st.dictionaries(st.text("abc123", min_size=1), st.integers(0, 2), max_size=200), st.integers(0, 9))
def test_splits_partition_the_patients_whatever_their_order(strata, seed):
    splits = split_patients(strata, seed)
    assert sorted(patient for patients in splits.values() for patient in patients) == sorted(strata)
    assert split_patients(dict(reversed(strata.items())), seed) == splits


def test_each_stratum_is_split_70_15_15():
    strata = {str(patient): patient < 100 for patient in range(1000)}
    splits = split_patients(strata, 0)
    assert [len(patients) for patients in splits.values()] == [700, 150, 150]
    assert [sum(map(strata.get, patients)) for patients in splits.values()] == [70, 15, 15]
