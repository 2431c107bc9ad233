import shutil
from collections import Counter
from dataclasses import replace
from itertools import permutations
from statistics import fmean, median

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.hirid.variables import DRUGS, MEASUREMENTS, RANGED_GRID
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.simulate import simulate
from medsweep_datasets.icu.stays import load_stays, to_raw_units
from tests.own_table import echoed

ADMISSION = pd.Timestamp("2150-01-01 08:00")
OBSERVATIONS = [  # minute, id, value, status
    (-10, 100, 111, 8),  # before the first heart rate
    (-5, 200, 999, 8),  # impossible, so not the first
    (0, 200, 80, 8),
    (2, 200, 90, 8),
    (3, 200, 10, 2 | 8),  # invalidated
    (6, 20005110, 5, 8),
    (6, 24000523, 6, 8),
    (6, 24000585, 10, 8),
    (6, 24000585, 61, 8),  # out of range before the median is taken
    (7, 123, 1, 8),  # not one of ours
    (29, 200, 70, 8),
    (31, 100, 122, 8),  # after the last
]
RECORDS = [  # minute, id, infusion, dose, status
    (-10, 426, 1, 0, 524),
    (10, 426, 1, 2, 520),
    (12, 426, 1, 50, 522),  # invalidated
    (20, 426, 1, 3, 776),
    (40, 426, 1, 9, 520),  # after the stop
    (6, 426, 2, 5, 780),
    (11, 1000267, 3, 6, 780),
    (16, 1000698, 4, 12, 544),
    (-350, 225, 5, 500, 780),
]
MERGED = [  # the same, as the publisher would merge it
    (-350, {"pm87": 1}),
    (-10, {"vm3": 111, "pm41": 0.1}),
    (0, {"vm1": 80}),
    (2, {"vm1": 90}),
    (6, {"vm174": 6, "pm41": 1.1}),
    (10, {"pm41": 1.3, "pm87": 0}),
    (11, {"pm41": 0.3, "pm44": 0.1}),
    (16, {"pm44": 0.3}),
    (20, {"pm41": 0}),
    (29, {"vm1": 70}),
    (31, {"vm3": 122}),
]
NAN = np.nan
EXPECTED = {
    "vm1": [85, NAN, NAN, NAN, NAN, 70],
    "vm3": [NAN] * 6,
    "vm174": [NAN, 6, NAN, NAN, NAN, NAN],
    "pm41": [0.1, 1.1, 0.3, 0.3, 0, 0],
    "pm42": [0] * 6,
    "pm44": [0, 0, 0.1, 0.3, 0.3, 0.3],
    "pm87": [1, 1, 0, 0, 0, 0],
}


def write(root, folder, table, time, form):
    table = table.assign(**{time: ADMISSION + pd.to_timedelta(table[time], "min")}, patientid=7)
    (root / folder).mkdir(parents=True)
    getattr(table, f"to_{form}")(root / folder / f"part-0.{form}", index=False)


def write_raw(root, form="parquet", observations=OBSERVATIONS, records=RECORDS):
    columns = ["datetime", "variableid", "value", "status"]
    write(root, "observation_tables", pd.DataFrame(observations, columns=columns), "datetime", form)
    columns = ["givenat", "pharmaid", "infusionid", "givendose", "recordstatus"]
    write(root, "pharma_records", pd.DataFrame(records, columns=columns), "givenat", form)


def write_merged(root, form="parquet"):
    rows = pd.DataFrame([{"datetime": minute, **values} for minute, values in MERGED])
    write(root, "merged_stage", rows.reindex(columns=["datetime", *RANGED_GRID.names]), "datetime", form)


def gridded(root, dropped=None):
    (stay,) = hirid.source_in(root).read_stays(root, Counter() if dropped is None else dropped)
    return pd.DataFrame(RANGED_GRID.place(stay.minutes, stay.values), columns=RANGED_GRID.names)


@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize("write_stage", [write_raw, write_merged])
def test_a_stay_is_gridded_as_worked_out_on_paper(tmp_path, write_stage, form):
    write_stage(tmp_path, form)
    np.testing.assert_allclose(gridded(tmp_path)[list(EXPECTED)], pd.DataFrame(EXPECTED), rtol=1e-6)


def test_what_is_dropped_is_counted(tmp_path):
    write_raw(tmp_path)
    gridded(tmp_path, dropped := Counter())
    assert +dropped == {
        "impossible values of vm1": 1,
        "impossible values of vm174": 1,
        "invalidated observations": 1,
        "invalidated drug records": 1,
        "measurements before the first heart rate, after the last or after 28 days": 2,
    }


def test_a_stay_ends_after_28_days_and_needs_no_drug(tmp_path):
    beats = [(minute, 200, 80, 8) for minute in (0, 28 * 1440 - 1, 28 * 1440, 5000 * 1440)]
    write_raw(tmp_path, observations=beats, records=[(0, 1, 1, 1, 780)])
    assert gridded(tmp_path)["pm41"].tolist() == [0] * 28 * 288


def test_stages_are_found_by_their_columns_and_the_quickest_is_taken(tmp_path):
    write_raw(tmp_path)
    for number, folder in enumerate(list(tmp_path.iterdir())):
        folder.rename(tmp_path / f"download {number}")
    assert hirid.source_in(tmp_path).notes == ["Read HiRID's raw stage."]
    assert gridded(tmp_path)["pm87"].tolist() == EXPECTED["pm87"]
    write_merged(tmp_path)
    assert hirid.source_in(tmp_path).notes == ["Read HiRID's merged stage."]
    assert hirid.source_in(tmp_path, "raw").notes == ["Read HiRID's raw stage."]
    with pytest.raises(InputError, match=r"imputed stage under .* They come in imputed_stage_parquet"):
        hirid.source_in(tmp_path, "imputed").read_stays(tmp_path, Counter())


def test_the_raw_stage_needs_its_drugs(tmp_path):
    write_raw(tmp_path)
    shutil.rmtree(tmp_path / "pharma_records")
    with pytest.raises(InputError, match="no part of pharma_records"):
        gridded(tmp_path)


@pytest.mark.parametrize(("table", "other"), list(permutations(["observation_tables", "pharma_records"])))
def test_the_raw_stage_needs_the_same_parts_of_both_tables(tmp_path, table, other):
    write_raw(tmp_path)
    pd.read_parquet(tmp_path / table).assign(patientid=8).to_parquet(tmp_path / table / "part-1.parquet")
    with pytest.raises(InputError, match=f"{other} lacks part-1\\."):
        list(hirid.source_in(tmp_path).read_stays(tmp_path, Counter()))


@pytest.mark.parametrize(
    ("at_the_stop", "dose"),
    [
        ([(3, 776), (3, 776)], 3),
        ([(3, 776), (0, 776)], 3),
        ([(5, 776), (2, 776)], 2),
        ([(3, 776), (4, 520)], 3),
    ],
    ids=["a copy", "the one with a dose", "the last entered", "beside a running record"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_one_stop_record_counts(tmp_path, at_the_stop, dose, order):
    write_raw(tmp_path, records=[(0, 426, 1, 0, 524), *((10, 426, 1, *record) for record in at_the_stop)])
    records = pd.read_parquet(part := tmp_path / "pharma_records/part-0.parquet")
    records.assign(enteredentryat=pd.date_range(ADMISSION, periods=3, freq="h"))[::order].to_parquet(part)
    np.testing.assert_allclose(gridded(tmp_path)["pm41"], [dose / 10] * 2 + [0] * 4, rtol=1e-6)


def test_a_manifest_names_its_stage_outside_its_digest(tmp_path):
    write_raw(raw := tmp_path / "raw")
    (raw / "general_table.csv").write_text("patientid,discharge_status\n7,alive\n")
    manifest = prepare(hirid.source_in(raw), raw, tmp_path / "shards")
    earlier = replace(manifest, layout={})
    assert (hirid.stage_of(manifest), hirid.stage_of(earlier), earlier.digest) == ("raw", "raw", manifest.digest)


@pytest.mark.parametrize(
    ("trained_on", "flag", "read"), [("raw", None, "raw"), (None, None, "merged"), ("raw", "merged", "merged")]
)
def test_predict_reads_the_stage_that_the_model_was_trained_on(tmp_path, trained_on, flag, read):
    write_raw(raw := tmp_path / "raw")
    write_merged(raw)
    simulate(raw / "imputed", stays=1)
    lines, _ = echoed(tmp_path, raw, RANGED_GRID, source=hirid.source_in(raw, flag), stage=trained_on)
    assert lines[0] == f"Read HiRID's {read} stage."


def test_predict_takes_no_other_stage_unasked(tmp_path):
    write_raw(raw := tmp_path / "raw")
    with pytest.raises(InputError, match=r"imputed stage under .* trained on that stage.* --stage"):
        echoed(tmp_path, raw, hirid.GRID, source=hirid.source_in(raw))


def test_the_benchmarks_sample_agrees_with_a_reading_row_by_row(real_data, tmp_path):
    root = real_data("hirid_synthetic")
    manifest = prepare(hirid.source_in(root), root, tmp_path / "shards")
    assert sum(counts["events"] for counts in manifest.counts.values()) == 3
    observations = pd.read_parquet(root / "observation_tables").query("status % 4 < 2")
    stays = load_stays(data := Shards(tmp_path / "shards"), "train")
    values, checked = to_raw_units(data, stays.values), 0
    for stay, start, length in zip(stays.ids, stays.starts, stays.lengths, strict=True):
        own = observations[observations["patientid"] == int(stay)]
        beats = own.query("variableid == 200 and 0 <= value <= 300")["datetime"]
        own = own[own["datetime"].between(beats.min(), beats.max())]
        for column, variable in enumerate(MEASUREMENTS.values()):
            steps = {}
            for row in own[own["variableid"].isin(variable.ids)].itertuples():
                if variable.low <= row.value <= variable.high:
                    step = (row.datetime - beats.min()) // pd.Timedelta(minutes=5)
                    steps.setdefault(step, {}).setdefault(row.datetime, []).append(row.value)
            assert np.flatnonzero(stays.observed[start : start + length, column]).tolist() == sorted(steps)
            for step, times in steps.items():
                assert values[start + step, column] == pytest.approx(fmean(map(median, times.values())), abs=1e-3)
            checked += len(steps)
    assert checked > 5_000
    # The sample draws each drug record's infusion at random, so no dose has a duration.
    records = pd.read_parquet(root / "pharma_records")
    doses = records[records["pharmaid"].isin([i for drug in DRUGS.values() for i in drug.ids])].query("givendose > 0")
    assert manifest.dropped["infused doses with no record before"] == len(doses)
    assert not values[:, -1].any()
    assert stays.observed[:, -len(DRUGS) :].all()


def test_the_digest_ignores_the_order_of_raw_rows_and_their_container(real_data, tmp_path):
    root = real_data("hirid_synthetic")
    expected = prepare(hirid.source_in(root), root, tmp_path / "first").digest
    for table in ("general_table", "observation_tables", "pharma_records"):
        (tmp_path / "copy" / table).mkdir(parents=True)
        rows = pd.read_parquet(root / table).sample(frac=1, random_state=0)
        rows.astype(dict.fromkeys(rows.select_dtypes("float32"), float)).to_csv(tmp_path / f"copy/{table}/part-3.csv")
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", "gztar", tmp_path, "copy")
    assert prepare(hirid.source_in(archive), archive, tmp_path / "second").digest == expected
