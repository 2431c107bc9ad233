import shutil
from itertools import chain

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets.icu import physionet2012
from medsweep_datasets.icu.fingerprints import HASHES_A_STAY, Fingerprints
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.source import RawStay
from tests.own_table import LONG, WIDE, prepared, widened

STAYS = 12


def cohort(hours, variables):
    stay, hour, item = np.indices((STAYS, hours, variables)).reshape(3, -1)
    charted = pd.Timestamp("2024-01-13") + pd.to_timedelta(60 * hour + 7 * item, "min")
    values = np.random.default_rng(0).normal(80, 8, len(stay)).round(1)
    return pd.DataFrame({"Stay": stay, "Charted": charted, "Item": [f"v{n}" for n in item], "Result": values})


CHANGES = {
    "other ids": lambda rows: (rows.assign(Stay=rows["Stay"] + 100), LONG),
    "a patient": lambda rows: (rows.assign(Patient=rows["Stay"] + 100), {**LONG, "patient": "Patient"}),
    "another step": lambda rows: (rows, {**LONG, "step": "4h"}),
    "without the first variable": lambda rows: (rows, {**LONG, "ignore": ["v0"]}),
    "without another": lambda rows: (rows, {**LONG, "ignore": ["v2"]}),
    "wide": lambda rows: (widened(rows).iloc[:, ::-1], WIDE),
    "32 bits": lambda rows: (rows.astype({"Result": "float32"}), {**LONG, "name": "t.parquet"}),
    "other dates": lambda rows: (rows.to_csv(index=False, date_format="%m/%d/%y %I:%M %p"), LONG),
    "shuffled": lambda rows: (rows.sample(frac=1, random_state=0), LONG),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("hours", "variables"), [(30, 3), (5, 12)], ids=["long stays", "short stays"])
def test_a_stay_is_known_again_and_taken_for_no_other(tmp_path, change, hours, variables):
    rows = cohort(hours, variables)
    first = prepared(tmp_path, rows, **LONG).fingerprints
    (tmp_path / "again").mkdir()
    content, options = CHANGES[change](rows)
    again = prepared(tmp_path / "again", content, **options).fingerprints
    matches = {(int(one), int(other) % 100) for one in first for other in again if {*first[one]} & {*again[other]}}
    assert matches == {(stay, stay) for stay in range(STAYS)}
    assert max(map(len, first.values())) <= HASHES_A_STAY


def hashes_of(*stays):
    """Each of `stays` is a list of series."""
    fingerprints, ids = Fingerprints([f"v{n}" for n in range(len(stays[0]))]), list(map(str, range(len(stays))))
    arrays = (np.array(series, float).T for series in stays)
    list(fingerprints.of_each(RawStay(id, np.arange(len(v)), v, "") for id, v in zip(ids, arrays, strict=True)))
    return fingerprints.by_patient({id: [id] for id in ids})


@pytest.mark.parametrize(
    "series",
    [
        [37] * 48,
        [81, 95, 72],
        range(48),
        np.arange(48) / 7,
        [0, 1] * 24,
        np.random.default_rng(0).integers(96, 101, 48),
    ],
    ids=["flat", "sparse", "a count", "a ramp", "a flag", "few levels"],
)
def test_a_series_that_could_recur_by_chance_has_no_hash(series):
    assert hashes_of([series]) == {}


def test_a_series_that_different_stays_share_is_left_out_and_a_copy_is_not():
    ward, one, other = np.random.default_rng(0).normal(size=(3, 30)).round(2)
    found = hashes_of([ward, one], [ward, other], [ward, one])
    assert found["0"] == found["2"]
    assert not {*found["0"]} & {*found["1"]}


def test_stored_hashes_stay_valid():
    """Manifests keep them, so a series must hash as it always has."""
    assert hashes_of([np.arange(30) ** 3 % 101]) == {"0": ["609ab87ebf3d18e0"]}


def test_physionets_files_match_the_same_stays_as_a_table(real_data, tmp_path):
    published, raw = real_data("challenge-2012"), tmp_path / "raw"
    raw.mkdir()
    files = sorted(published.glob("set-a/*"))[:100]
    for file in (published / "Outcomes-a.txt", *files):
        shutil.copy(file, raw)
    own = prepare(physionet2012.SOURCE, raw, tmp_path / "own").fingerprints
    rows = pd.concat(pd.read_csv(file).assign(Stay=f"x{file.stem}") for file in files)
    table = prepared(tmp_path, rows, stay="Stay", time="Time", variable="Parameter", value="Value", ignore=["RecordID"])
    assert len(own) >= 95
    assert all({*hashes} & {*table.fingerprints[f"x{stay}"]} for stay, hashes in own.items())
    assert len({*chain(*own.values())}) == sum(map(len, own.values()))


def test_a_stay_that_is_exported_under_two_ids_lies_in_one_split(tmp_path):
    rows = cohort(hours=30, variables=3)
    manifest = prepared(tmp_path, pd.concat([rows, rows.assign(Stay=rows["Stay"] + 100)]), **LONG)
    for stays in manifest.splits.values():
        originals = [int(stay) for stay in stays if int(stay) < 100]
        assert originals
        assert sorted(map(int, stays)) == sorted([*originals, *(stay + 100 for stay in originals)])
