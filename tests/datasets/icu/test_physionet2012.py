import shutil

import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.physionet2012 import GRID, SOURCE
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.stays import load_stays, to_raw_units

RECORD = """\
Time,Parameter,Value
00:00,RecordID,1
00:00,Age,54
00:00,Weight,-1
00:30,HR,60
01:00,HR,80
02:10,HR,0
03:30,pH,735
05:01,HR,100
48:00,Glucose,1.5e+02
"""


def write_set(raw, record):
    (raw / "set-c").mkdir(parents=True)
    (raw / "set-c/1.txt").write_text(record)
    (raw / "set-c/2.txt").write_text("Time,Parameter,Value\n00:00,RecordID,2\n")
    (raw / "Outcomes-c.txt").write_text("RecordID,Survival,In-hospital_death\n1,-1,1\n2,-1,0\n")
    return raw


def test_a_record_is_gridded_masked_and_cleaned(tmp_path):
    manifest = prepare(SOURCE, write_set(tmp_path / "raw", RECORD), tmp_path / "out")
    data = Shards(tmp_path / "out")
    stays, heart_rate, glucose = load_stays(data, "train"), GRID.names.index("HR"), GRID.names.index("Glucose")
    raw = to_raw_units(data, stays.values)

    assert np.argwhere(stays.observed).tolist() == [[0, heart_rate], [5, heart_rate], [47, glucose]]
    np.testing.assert_allclose(raw[:, heart_rate], [70] * 5 + [100] * 43)
    assert raw[47, glucose] == pytest.approx(150)
    assert stays.died.tolist() == [1]
    assert manifest.dropped == {
        "impossible values of HR": 1,
        "impossible values of pH": 1,
        "outcomes of stays with no rows": 1,
        "rows whose value is empty or -1": 1,
        "stays with no measurement": 1,
    }


def test_a_time_that_is_none_is_named(tmp_path):
    with pytest.raises(InputError, match=r"1\.txt, row 9, column Time: a cell like '# aa' is not a time"):
        prepare(SOURCE, write_set(tmp_path / "raw", RECORD.replace("05:01", "5 am")), tmp_path / "out")


def test_the_real_set_a(real_data, tmp_path):
    published = real_data("challenge-2012")
    shutil.copy(published / "Outcomes-a.txt", tmp_path)
    (tmp_path / "set-a").symlink_to(published / "set-a")
    manifest = prepare(SOURCE, tmp_path, tmp_path / "out")

    assert manifest.dropped["stays with no measurement"] == 3
    assert sum(counts["stays"] for counts in manifest.counts.values()) == 3997
    assert sum(counts["events"] for counts in manifest.counts.values()) == 554
    data = Shards(tmp_path / "out")
    stays = load_stays(data, "train")
    ph = to_raw_units(data, stays.values)[:, GRID.names.index("pH")]
    assert ph.mean() == pytest.approx(7.39, abs=0.02)
    assert ph.std() < 0.1  # one surviving 735 would make it over 1
