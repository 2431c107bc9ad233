"""Ways in which a hospital's tables could hand a model its label, or the future."""

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import grid_of, load_stays
from medsweep_datasets.shards.manifest import SPLITS
from tests.hospital import hospital, prepared

SEPSIS = hospital(120).outcomes["sepsis"]


def test_the_outcomes_name_is_no_input_in_any_table(tmp_path):
    digest, tables = prepared(tmp_path, hospital()).digest, hospital()
    tables.vitals["Sepsis"] = tables.vitals.index % 2
    tables.labs = pd.concat([tables.labs, tables.labs[:30].assign(item="SEPSIS")])
    tables.static["sepsis"] = tables.static.index % 4
    manifest = prepared(tmp_path, tables)
    assert manifest.digest == digest and "Not an input, having the outcome's name: SEPSIS, Sepsis." in manifest.notes


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (np.where(SEPSIS, "morgue", np.where(SEPSIS.index % 2, "home", "ward")), "gives the label away"),
        (np.where(SEPSIS, 2, 3 - 2 * (SEPSIS.index % 2)), "gives the label away"),
        (SEPSIS.index / 7 - 100 * SEPSIS, "gives the label away"),
        (np.where(SEPSIS, SEPSIS.index / 7, np.nan), "gives the label away"),
        (40_000 + SEPSIS.index // 2, "looks like an id"),
    ],
    ids=["a category", "a code", "a number", "being filled", "a patient's number"],
)
def test_a_static_column_that_settles_the_label_or_numbers_patients_needs_a_role(tmp_path, column, reason):
    tables = hospital(120)
    tables.static["x"] = column
    with pytest.raises(InputError, match=f"x {reason}"):
        prepared(tmp_path, tables)
    assert "x" in [one["name"] for one in prepared(tmp_path, tables, inputs=["x"]).settings["static"]]


def test_a_measurement_with_only_a_date_counts_at_that_days_end(tmp_path):
    tables = hospital()
    tables.vitals.loc[0, "charted"] = pd.Timestamp("2024-01-11 03:00")  # its stay starts at 08:15 the day before
    tables.labs = pd.DataFrame({"stay": 5000, "charted": ["2024-01-10", "2024-01-11"], "item": "pH", "result": [7, 8]})
    assert prepared(tmp_path, tables).dropped == {"measurements with only a date, on a stay's last day": 1}
    data = Shards(tmp_path / "shards")
    column, splits = grid_of(data).names.index("pH"), [load_stays(data, split) for split in SPLITS]
    stays = (own for one in splits for own in np.split(one.observed[:, column], one.starts[1:]))
    assert [step for stay in stays for step in np.flatnonzero(stay)] == [15]


def test_an_admission_needs_its_time_of_day_which_may_have_a_column_of_its_own(tmp_path):
    digest, tables = prepared(tmp_path, hospital()).digest, hospital()
    admitted = tables.static["admitted"].dt
    tables.static["admitted"] = admitted.date
    with pytest.raises(InputError, match="admitted has no time of day"):
        prepared(tmp_path, tables)
    tables.static["admit_time"] = admitted.strftime("%H:%M")
    assert prepared(tmp_path, tables).digest == prepared(tmp_path, tables, admission="admit_time").digest == digest


def test_the_start_of_a_treatment_is_not_taken_for_the_admission(tmp_path):
    tables = hospital()
    tables.static = tables.static.rename(columns={"admitted": "vent_start"})
    with pytest.raises(InputError, match=r"has dates in vent_start\. Name the one"):
        prepared(tmp_path, tables)


def test_a_label_that_is_known_before_the_prediction_is_left_out(tmp_path):
    tables = hospital()
    is_early = (tables.static.index < 20) & (tables.vitals.groupby("stay").size().to_numpy() > 4)
    tables.outcomes["charted"] = tables.static["admitted"] + pd.to_timedelta(np.where(is_early, 1, 30), "h")
    manifest = prepared(tmp_path, tables)
    assert manifest.dropped == {"labels whose time lies within the first 4 steps": is_early.sum()}
    assert sum(counts["unlabelled stays"] for counts in manifest.counts.values()) == is_early.sum() > 0
    tables.outcomes["charted"] = tables.static["admitted"]
    with pytest.raises(InputError, match="Most labels of --outcomes have a time within the first 4 steps"):
        prepared(tmp_path, tables)
