import shlex

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.static import static_inputs_of
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.raw import tables
from medsweep_datasets.shards.units import unit_of
from tests.own_table import prepared

STAYS, HOURS = 120, 6
STAY, HOUR = np.divmod(np.arange(STAYS * HOURS), HOURS)
DIED = (STAY // 4 % 3 == 0).astype(int)
NOISE = np.random.default_rng(0).normal(size=(2, len(STAY))).round(2)
CLEAN = pd.DataFrame({"stay": STAY, "hours": HOUR, "died": DIED, "a": NOISE[0], "b": NOISE[1]})
ROLES = {"stay": "stay", "time": "hours", "label": "died"}


def in_form(form, rows, items=("a", "b")):
    if form == "wide":
        return rows, ROLES
    rows = rows.melt([name for name in rows if name not in items], var_name="item")
    return rows, {**ROLES, "variable": "item", "value": "value"}


def refusal(folder, rows, options):
    with pytest.raises(InputError, match="never change within a stay") as error:
        prepared(folder, rows, **options)
    return str(error.value)


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize("form", ["wide", "long"])
def test_one_message_lists_them_all_and_its_flags_keep_a_patient_in_one_split(tmp_path, monkeypatch, form, in_parts):
    if in_parts:
        monkeypatch.setattr(tables, "CELLS_AT_ONCE", 2000)
    extra = {"MRN": [f"MRN-{7000 + stay // 4}" for stay in STAY], "hadm_id": 5000 + STAY // 2, "expire flag": DIED}
    rows, options = in_form(form, CLEAN.assign(**extra).sample(frac=1, random_state=0))
    message = refusal(tmp_path, rows, options)
    assert shlex.split(message.splitlines()[-1]) == [
        "--patient",
        "MRN",
        "--ignore",
        "expire flag",
        "--ignore",
        "hadm_id",
    ]
    assert "MRN: 30 distinct in 120 stays" in message
    assert "MRN-" not in message

    manifest = prepared(tmp_path, rows, **options, patient="MRN", ignore=["expire flag", "hadm_id"])
    assert sorted(np.concatenate([*manifest.splits.values()])) == sorted(set(extra["MRN"]))
    assert manifest.layout["variables"] == ["a", "b"]
    assert unit_of(manifest) == "patients"


@pytest.mark.parametrize(
    ("name", "cells", "flag"),
    [
        ("patient_id", 7000 + STAY // 4, "--patient"),
        ("case_no", 7000 + STAY // 4, "--patient"),
        ("subjectID", np.where(HOUR == 0, 7000 + STAY // 4, np.nan), "--patient"),
        ("mrn", 7000 + STAY // 4 + (STAY + HOUR == 0), "--patient"),
        ("hospital_number", 7000 + STAY // 4 + (STAY + HOUR == 0), "--patient"),
        ("expired", DIED ^ (STAY + HOUR == 0), "--ignore"),
        ("age", np.where(HOUR % 2, 20 + STAY % 70, np.nan), "--ignore"),
        ("site", 1 + STAY % 2, "--ignore"),
        ("days_left", np.where(STAY % 8 == 0, STAY, np.nan), "--ignore"),
        ("gone", np.where(HOUR == HOURS - 1, DIED, np.nan), "--ignore"),
        ("gone", np.where((HOUR == 2) & (DIED == 1), 1, np.nan), "--ignore"),
    ],
    ids=[
        "id",
        "another id",
        "an id once",
        "a typo",
        "a typo under any name",
        "an outcome with a typo",
        "with gaps",
        "two values",
        "of a few",
        "an outcome once",
        "a mark once",
    ],
)
@pytest.mark.parametrize("form", ["wide", "long"])
def test_a_variable_that_may_be_an_id_or_an_outcome_is_refused(tmp_path, form, name, cells, flag):
    rows, options = in_form(form, CLEAN.assign(**{name: cells}), items=("a", "b", name))
    if form == "long" and flag == "--patient":
        flag = "--ignore"  # only a column can be --patient
    assert refusal(tmp_path, rows, options).endswith(f"\n  {flag} {name}")


def test_an_outcome_is_offered_as_the_label_where_there_is_none(tmp_path):
    assert refusal(tmp_path, CLEAN, {**ROLES, "label": None}).endswith("\n  --label died")


@pytest.mark.parametrize("form", ["wide", "long"])
def test_measurements_need_no_flag_however_rare_or_steady(tmp_path, form):
    extra = {
        "flow": 2,
        "height": np.where(HOUR == 0, 150 + STAY % 41, np.nan),
        "pt": np.where(HOUR == 1, 11 + STAY % 5, np.nan),
        "rare": np.where(STAY == 1, 48213, np.nan),
        "steady": np.where((STAY == 7) & (HOUR == 5), 1, 0),
        "support": ((STAY < 2) & (HOUR > 2) | (STAY == 9)).astype(int),
        "ventilated": np.where((HOUR > STAY % 3) & (STAY % 5 > 0), 1, np.nan),
    }
    rows, options = in_form(form, CLEAN.assign(**extra), items=("a", "b", *extra))
    manifest = prepared(tmp_path, rows, **options)
    assert manifest.layout["variables"] == ["a", "b", *extra]
    assert unit_of(manifest) == "stays"


def test_an_input_is_stored_alike_from_either_form(tmp_path):
    digests = set()
    for form, items in (("wide", ()), ("long", ("a", "b")), ("long", ("a", "b", "Age"))):
        rows, options = in_form(form, CLEAN.assign(Age=20 + STAY % 70), items)
        digests.add(prepared(tmp_path, rows, **options, inputs=["age"]).digest)
    assert len(digests) == 1
    stays = load_stays(data := Shards(tmp_path / "shards"), "test")
    (age,) = static_inputs_of(data.manifest)
    np.testing.assert_allclose(stays.static[:, 0] * age.std + age.mean, [20 + int(id) % 70 for id in stays.ids], 1e-5)


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ({}, {"inputs": ["age"]}, "no variable age to --input"),
        ({"age": STAY}, {"inputs": ["age"], "ignore": ["Age"]}, "--ignore and --input name the same column"),
        ({}, {"inputs": ["died"]}, "--label and --input name the same column"),
        ({"age": STAY + HOUR}, {"inputs": ["age"]}, "row 3, column age: this cell differs from an earlier row"),
        ({"note": np.where(HOUR, "calm", "restless")}, {}, "row 2, column note: .* is not a number. --ignore"),
        ({"note": np.where(STAY + HOUR, "", "restless")}, {}, "row 2, column note: .* is not a number. --ignore"),
    ],
)
def test_a_role_that_cannot_be_is_refused(tmp_path, extra, options, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, CLEAN.assign(**extra), **ROLES, **options)
