from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import Shards
from medsweep_datasets.icu import scaling
from medsweep_datasets.icu.stays import load_stays, to_raw_units
from medsweep_datasets.shards.manifest import MANIFEST_FILE, SPLITS
from tests.own_table import prepared

STAY, HOUR = np.divmod(np.arange(120 * 4), 4)
ROWS = pd.DataFrame({"stay": STAY, "patient": STAY // 3, "hours": HOUR, "hr": 80 + STAY % 7 + HOUR})
COLUMNS = {"stay": "stay", "time": "hours", "patient": "patient"}


def with_loads(folder, training_patients, factor=1, **options):
    """Those and every test patient have a viral load, from the second hour of each of their three stays."""
    (folder / "without").mkdir(parents=True)
    splits = prepared(folder / "without", ROWS, **COLUMNS).splits
    tested = ROWS["patient"].astype(str).isin(splits["train"][:training_patients] + splits["test"])
    rows = ROWS.assign(load=(factor * (48213 + 100 * STAY + HOUR) * tested).where(tested & (HOUR % 2 == 1)))
    prepared(folder, rows, **COLUMNS, **options)
    return Shards(folder / "shards"), rows


@pytest.mark.parametrize("patients", [0, 1, 9])
def test_the_values_of_under_ten_patients_leave_no_trace_in_the_scaling(tmp_path, patients):
    (data, rows), (other, _) = (with_loads(tmp_path / str(factor), patients, factor) for factor in (1, 30))
    assert data.manifest.scaling == other.manifest.scaling == scaling.scaling_of(data)
    assert data.manifest.notes[-1].endswith("sees nothing of it: load.")
    stays = load_stays(data, "test")
    assert np.abs(stays.values[:, 1]).max() < 1e-3
    expected = rows.set_index("patient").loc[list(map(int, data.manifest.splits["test"])), "load"].dropna()
    np.testing.assert_allclose(
        np.sort(to_raw_units(data, stays.values)[stays.observed[:, 1], 1]), np.sort(expected), 1e-6
    )


def test_ten_patients_are_enough(tmp_path):
    data, rows = with_loads(tmp_path / "ten", 10)
    loads = rows.loc[rows["patient"].astype(str).isin(data.manifest.splits["train"]), "load"]
    assert [data.manifest.scaling[key][1] for key in ("mean", "std")] == pytest.approx(
        [loads.mean(), loads.std(ddof=0)]
    )


def test_a_declared_range_scales_a_rare_variable(tmp_path):
    (tmp_path / "map.csv").write_text("variable,concept,low,high\nload,virus,20,100020\n")
    data, _ = with_loads(tmp_path / "one", 1, concepts=tmp_path / "map.csv")
    assert [data.manifest.scaling[key][1] for key in ("mean", "std")] == [20, 100_000]


@pytest.mark.parametrize("patients", [1, 9, 10])
def test_earlier_shards_read_as_if_they_were_prepared_again(tmp_path, monkeypatch, patients):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(scaling, "FEWEST_PATIENTS", 1)
        manifest = with_loads(tmp_path / "old", patients)[0].manifest
    (tmp_path / "old/shards" / MANIFEST_FILE).write_text(replace(manifest, stay_lengths={}).to_json())
    old, (new, _) = Shards(tmp_path / "old/shards"), with_loads(tmp_path / "new", patients)
    assert old.manifest.scaling["mean"][1] > 48213
    assert scaling.scaling_of(old) == new.manifest.scaling
    for split in SPLITS:
        np.testing.assert_allclose(load_stays(old, split).values, load_stays(new, split).values, rtol=1e-5)
