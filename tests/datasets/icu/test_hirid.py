import shutil

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.simulate import simulate
from medsweep_datasets.icu.stays import load_stays, to_raw_units


@pytest.fixture
def raw(tmp_path):
    simulate(tmp_path / "raw", stays=12)
    return tmp_path / "raw"


def part_of(raw):
    return raw / "imputed_stage/parquet/part-0.parquet"


def as_csv_parts_in_reverse(raw):
    rows = pd.read_parquet(part_of(raw))
    part_of(raw).unlink()
    for number, (_, stay) in enumerate(rows.groupby("patientid")):
        stay.iloc[::-1, ::-1].to_csv(part_of(raw).with_name(f"part-{99 - number}.csv"), index=False, sep=";")


def packed_and_deep(raw):
    shutil.make_archive(raw / "1.1.1/imputed_stage/imputed_stage_parquet", "gztar", raw, "imputed_stage")
    shutil.make_archive(raw / "1.1.1/reference_data", "zip", raw, "general_table.csv")
    shutil.rmtree(raw / "imputed_stage")
    (raw / "general_table.csv").unlink()


def beside_its_archive_and_other_stages(raw):
    shutil.make_archive(raw / "imputed_stage_parquet", "gztar", raw, "imputed_stage")
    (raw / "merged_stage").mkdir()
    (raw / "merged_stage/part-0.parquet").write_text("another stage")
    part_of(raw).with_name("._part-0.parquet").write_text("left by macOS")


@pytest.mark.parametrize("rearrange", [as_csv_parts_in_reverse, packed_and_deep, beside_its_archive_and_other_stages])
def test_the_digest_ignores_how_files_are_kept(raw, tmp_path, rearrange):
    expected = prepare(hirid.SOURCE, raw, tmp_path / "first").digest
    rearrange(raw)
    assert prepare(hirid.SOURCE, raw, tmp_path / "second").digest == expected


def test_shards_hold_the_raw_rows_scaled_on_the_training_split(hirid_raw, icu_data):
    rows = pd.read_parquet(hirid_raw / "imputed_stage/parquet").set_index("patientid")[hirid.GRID.names]
    outcomes = pd.read_csv(hirid_raw / "general_table.csv", index_col="patientid")["discharge_status"]
    training = rows.loc[[int(stay) for stay in icu_data.manifest.splits["train"]]].astype(float)
    scaling = icu_data.manifest.scaling
    np.testing.assert_allclose(scaling["mean"], [*training.mean()[:17], 0], rtol=1e-5)
    np.testing.assert_allclose(scaling["std"], [*training.std(ddof=0)[:17], 1], rtol=1e-5)

    stays = load_stays(icu_data, "test")
    ids = [int(stay) for stay in stays.ids]
    np.testing.assert_allclose(to_raw_units(icu_data, stays.values), rows.loc[ids], rtol=1e-5, atol=1e-5)
    assert stays.died.tolist() == outcomes[ids].map({"dead": 1, "alive": 0}).fillna(-1).tolist()
    assert icu_data.manifest.name == "hirid-simulated"


def test_every_patient_is_in_exactly_one_split(icu_data):
    assert sorted(int(stay) for split in icu_data.manifest.splits.values() for stay in split) == list(range(1, 151))


def test_files_without_the_marker_are_not_called_simulated(raw, tmp_path):
    pd.read_csv(raw / "general_table.csv").drop(columns="simulated").to_csv(raw / "general_table.csv")
    assert prepare(hirid.SOURCE, raw, tmp_path / "out").name == "hirid"


def without_a_variable(raw):
    pd.read_parquet(part_of(raw)).drop(columns="vm5").to_parquet(part_of(raw))


def with_a_cut_archive(raw):
    packed_and_deep(raw)
    archive = next(raw.rglob("*.tar.gz"))
    archive.write_bytes(archive.read_bytes()[:5000])


def with_a_stay_in_two_parts(raw):
    pd.read_parquet(part_of(raw)).head(3).to_parquet(part_of(raw).with_name("part-1.parquet"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: (raw / "general_table.csv").unlink(), "No general_table.csv"),
        (lambda raw: part_of(raw).unlink(), "No part-N.parquet"),
        (without_a_variable, "part-0.parquet has no column named vm5"),
        (with_a_cut_archive, "imputed_stage_parquet.tar.gz.* is damaged or incomplete"),
        (with_a_stay_in_two_parts, "different rows for the same stay"),
    ],
)
def test_bad_files_are_named_and_earlier_shards_survive(raw, tmp_path, spoil, message):
    earlier = prepare(hirid.SOURCE, raw, tmp_path / "out")
    spoil(raw)
    with pytest.raises(InputError, match=message):
        prepare(hirid.source_in(raw), raw, tmp_path / "out")
    assert Shards(tmp_path / "out").manifest.digest == earlier.digest


def test_prepare_replaces_nothing_but_shards(raw):
    with pytest.raises(InputError, match="holds something other than shards"):
        prepare(hirid.SOURCE, raw, raw)
    assert part_of(raw).exists()
