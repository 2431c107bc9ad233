"""--split-file and --split-by."""

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError
from tests.hospital import hospital, prepared
from tests.own_table import saved

STATIC = hospital().static
PARTS = np.repeat(["Train", "val", "TEST"], [40, 10, 10])


def patients(rows):
    return set(STATIC["mrn"][rows])


def sides(manifest):
    return [set(ids) for ids in manifest.splits.values()]


@pytest.mark.parametrize("key", ["stay", "mrn"])
def test_a_split_file_is_followed_and_stays_that_it_lacks_are_counted(tmp_path, key):
    file = saved(tmp_path / "split.csv", pd.DataFrame({key: STATIC[key], "set": PARTS})[2:])
    manifest = prepared(tmp_path, hospital(), split_file=file)
    assert sides(manifest) == [patients(slice(2, 40)), patients(slice(40, 50)), patients(slice(50, 60))]
    assert manifest.dropped == {"stays that --split-file does not list": 2}


def test_validation_patients_are_drawn_from_training_where_a_file_names_none(tmp_path):
    file = saved(tmp_path / "split.csv", STATIC[["stay"]].assign(split=np.where(PARTS == "TEST", "test", "train")))
    train, validation, test = sides(prepared(tmp_path, hospital(), split_file=file))
    assert (train | validation, test, len(validation)) == (patients(slice(50)), patients(slice(50, 60)), 4)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (np.roll(PARTS, 1), "row 3, column stay: this stay's patient has a stay in another split, in row 2"),
        (np.where(PARTS == "val", "fold 2", PARTS), "row 42, column split: .* is not train, validation or test"),
        ("train", "leaves no stay with a measurement for test"),
    ],
)
def test_a_split_file_that_would_mislead_is_refused(tmp_path, parts, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, hospital(), split_file=saved(tmp_path / "split.csv", STATIC[["stay"]].assign(split=parts)))


def test_a_copy_of_a_training_stay_cannot_be_given_to_the_test(tmp_path):
    tables = hospital()
    long = pd.DataFrame({"charted": pd.to_timedelta(range(99, 129), "min"), "HR": np.random.default_rng(0).random(30)})
    copies = [long.assign(stay=5000 + n, charted=long["charted"] + STATIC["admitted"][n]) for n in (0, 59)]
    tables.vitals = pd.concat([tables.vitals[~tables.vitals["stay"].isin([5000, 5059])], *copies])
    tables.labs = tables.labs[~tables.labs["stay"].isin([5000, 5059])]
    with pytest.raises(InputError, match="1 patients with the same measurements as one in another split"):
        prepared(tmp_path, tables, split_file=saved(tmp_path / "split.csv", STATIC[["stay"]].assign(split=PARTS)))


@pytest.mark.parametrize("sites", [2, 3, 4, 7, 12])
def test_no_site_and_no_patient_is_on_two_sides(tmp_path, sites):
    tables = hospital()
    tables.static["site"] = (STATIC.index + 1) * sites // 61  # so some patients were at two
    manifest = prepared(tmp_path, tables, split_by="site")
    split_of = {patient: split for split, ids in manifest.splits.items() for patient in ids}
    kept = tables.static[tables.static["stay"].astype(str).isin(manifest.stays)]
    is_held_out = kept["mrn"].map(split_of).replace({"validation": "train"} if sites == 2 else {})
    assert is_held_out.groupby(kept["site"]).nunique().max() == 1 and all(sides(manifest))
    assert sum(map(len, sides(manifest))) == 30 and len(kept) + sum(manifest.dropped.values()) == 60
    assert "site" not in [one["name"] for one in manifest.settings["static"]]


@pytest.mark.parametrize("column", ["admitted", "charted"])
def test_the_latest_admissions_are_held_out_and_no_patient_trains_on_a_later_stay(tmp_path, column):
    manifest = prepared(tmp_path, hospital(), split_by=column)
    assert sides(manifest) == [patients(slice(42)), patients(slice(42, 52)), patients(slice(52, 60))]
    assert sorted(set(STATIC["stay"].astype(str)) - set(manifest.stays)) == ["5051"]


@pytest.mark.parametrize("form", ["%Y", "%Y-%m", "%Y%m%d", "%Y Q1"])
def test_a_period_is_held_out_by_time_whatever_its_columns_name(tmp_path, form):
    tables = hospital()
    tables.static["yr"] = pd.to_datetime((2015 + STATIC.index // 10).astype(str)).strftime(form)
    assert sides(prepared(tmp_path, tables, split_by="yr"))[1:] == [patients(slice(40, 50)), patients(slice(50, 60))]


def test_periods_that_do_not_sort_by_time_are_refused(tmp_path):
    tables = hospital()
    tables.static["month"] = STATIC["admitted"].dt.strftime("%m/%Y")
    with pytest.raises(InputError, match="Write them as 2022-01"):
        prepared(tmp_path, tables, split_by="month")


def test_a_split_in_several_files_is_read_whole(tmp_path):
    for part, rows in STATIC[["stay"]].assign(split=PARTS).groupby("split"):
        saved(tmp_path / f"split/{part}.csv", rows)
    assert [*map(len, sides(prepared(tmp_path, hospital(), split_file=tmp_path / "split")))] == [20, 5, 5]
