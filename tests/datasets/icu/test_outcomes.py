"""Labels of each kind, and when they are predicted."""

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.horizon import cohort_at, default_horizon
from medsweep_datasets.icu.outcome import Outcome, outcome_of
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.shards.manifest import SPLITS
from tests.own_table import prepared, saved

ROLES = {"stay": "stay", "time": "hours"}


def rows_of(lengths):
    stay, hour = np.repeat(range(len(lengths)), lengths), np.concatenate([*map(np.arange, lengths)])
    return pd.DataFrame({"stay": stay, "hours": hour, "hr": np.random.default_rng(0).normal(80, 9, len(stay)).round(1)})


ROWS = rows_of([6 + stay % 9 for stay in range(40)])
LABELS = {
    Outcome("AKI"): ROWS["stay"] % 2,
    Outcome("AKI", "number"): ROWS["stay"] / 8,
    Outcome("AKI", per_step=True): (ROWS["hours"] > ROWS["stay"] % 9).astype(int),
    Outcome("AKI", "number", per_step=True): ROWS["stay"] + ROWS["hours"] / 4,
}


@pytest.mark.parametrize("outcome", LABELS, ids=str)
def test_a_label_beside_the_measurements_or_in_a_table_of_its_own_is_stored_alike(tmp_path, outcome):
    rows = ROWS.assign(AKI=LABELS[outcome])
    own = rows.drop(columns="hr") if outcome.per_step else rows[["stay", "AKI"]].drop_duplicates()
    digest = prepared(tmp_path, ROWS, **ROLES, outcomes=[saved(tmp_path / "aki.csv", own)]).digest
    manifest = prepared(tmp_path, rows, **ROLES, label="AKI")
    assert (manifest.digest, outcome_of(manifest)) == (digest, outcome)
    stays = load_stays(Shards(tmp_path / "shards"), "test")
    assert stays.labels.tolist() == own.set_index("stay").loc[[*map(int, stays.ids)], "AKI"].tolist()
    if not outcome.is_binary_per_stay:
        with pytest.raises(InputError, match=r"which AKI is not\. Use `labels`"):
            _ = stays.died


@pytest.mark.parametrize(("late", "expected"), [(0, [1, 2, 3, np.nan, 5]), (0.5, [2, 3, np.nan, 5])])
def test_a_steps_label_goes_with_no_later_measurement_and_may_outlast_them(tmp_path, late, expected):
    labels = saved(tmp_path / "y.csv", "stay,hours,y\n0,0,1\n0,1,2\n0,2,3\n0,4,5\n")
    prepared(tmp_path, rows_of([2]).assign(hours=[0, 1 + late]), **ROLES, outcomes=[labels])
    stays = load_stays(Shards(tmp_path / "shards"), "train")
    np.testing.assert_array_equal(stays.labels, expected)
    assert stays.observed.sum() == 2 and stays.lengths.tolist() == [len(expected)]


@pytest.mark.parametrize(
    ("short", "horizon", "ended"),
    [([], 24, 0), ([3, 10, 21, 32, 43, 58], 24, 0), (range(0, 100, 4), 23, 25), (range(0, 200, 4), 12, 0)],
    ids=["all alike", "some unmeasured at the end", "some events over", "all events over"],
)
def test_a_cohort_that_was_cut_is_used_whole_unless_its_lengths_tell_the_outcome(tmp_path, short, horizon, ended):
    rows = rows_of([20 if stay in short else 24 for stay in range(200)])
    prepared(tmp_path, rows.assign(died=(rows["stay"] % 4 == 0).astype(int)), **ROLES, label="died")
    data = Shards(tmp_path / "shards")
    assert default_horizon(data) == horizon
    assert sum(cohort_at(data, split, horizon).ended for split in SPLITS) == ended


def test_a_stray_row_after_the_cut_does_not_halve_the_horizon(tmp_path):
    rows = rows_of([32] + [24] * 99)
    prepared(tmp_path, rows.assign(died=rows["stay"] % 2), **ROLES, label="died")
    assert default_horizon(Shards(tmp_path / "shards")) == 24
