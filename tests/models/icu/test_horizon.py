"""Which stays are predicted at a horizon, and which horizons are refused."""

import json
import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu import physionet2012
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.source import RawStay, StayFacts
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.icu.objectives import raw_inputs
from tests.own_table import prepared

CPU = torch.device("cpu")
DIED = np.arange(200) % 4 == 0


def shards_of(folder, lengths, step="1h"):
    """Stay n has a row in each of its first lengths[n] hours."""
    stay = np.arange(len(lengths)).repeat(lengths)
    hours, noise = np.concatenate([np.arange(length) for length in lengths]), np.random.default_rng(0).random(len(stay))
    table = pd.DataFrame({"stay": stay, "hours": hours, "died": DIED[stay].astype(int), "lab": noise})
    prepared(folder, table, "table.parquet", stay="stay", time="hours", label="died", step=step)
    return Shards(folder / "shards")


def without_listed_lengths(folder):
    """As format 1 first wrote them."""
    manifest = folder / "shards/manifest.json"
    manifest.write_text(json.dumps({k: v for k, v in json.loads(manifest.read_text()).items() if k != "stay_lengths"}))
    return Shards(folder / "shards")


def scored(data, hours, split="validation"):
    return raw_inputs(Config(probe_hours=hours), data, 0, CPU, split)


def test_a_stay_that_ends_before_the_horizon_is_counted_and_not_scored_even_in_the_last_step(tmp_path):
    lengths = 8 + np.arange(200) % 5
    data = shards_of(tmp_path, lengths)
    stays, score = data.manifest.splits["validation"], scored(data, 10)
    assert score.patients == [stay for stay in stays if lengths[int(stay)] in (11, 12)]
    assert score.metrics["stays_ended_early"] == sum(lengths[int(stay)] in (8, 9, 10) for stay in stays)


def test_stays_that_were_all_cut_at_one_time_are_scored_whole(tmp_path):
    data = shards_of(tmp_path, np.full(200, 6))
    RECIPE.check(Config(probe_hours=6), data)
    assert scored(data, 6).patients == data.manifest.splits["validation"]
    with pytest.raises(InputError, match=r"--set probe_hours=6$"):
        RECIPE.check(Config(probe_hours=7), data)


def test_a_guaranteed_length_scores_every_stay_however_early_its_last_measurement(tmp_path):
    values = np.full((2, len(physionet2012.GRID.variables)), np.nan)
    values[:, physionet2012.GRID.names.index("HR")] = 70, 80
    stays = [RawStay(str(stay), np.array([0.0, 60 + 15 * stay]), values, "made up") for stay in range(200)]
    source = replace(
        physionet2012.SOURCE,
        read_facts=lambda raw: StayFacts(Outcome("death"), {str(stay): died for stay, died in enumerate(DIED)}),
        read_stays=lambda raw, dropped: iter(stays),
    )
    prepare(source, tmp_path / "raw", tmp_path / "shards")
    data = Shards(tmp_path / "shards")
    RECIPE.check(Config(), data)
    score = scored(data, None)
    assert (score.patients, score.metrics["stays_ended_early"]) == (data.manifest.splits["validation"], 0)


@pytest.mark.parametrize("listed", [True, False], ids=["lengths listed", "lengths not listed"])
@pytest.mark.parametrize(("step", "hours"), [("1h", "9"), ("7min", "8.984")])
def test_too_few_deaths_are_refused_with_a_horizon_that_works_and_the_test_split_unopened(
    tmp_path, listed, step, hours
):
    data = shards_of(tmp_path, np.where(DIED, 10, 60), step)
    data = data if listed else without_listed_lengths(tmp_path)
    for shard in data.manifest.shards:
        if listed or shard.split == "test":
            (tmp_path / "shards" / shard.name).unlink()
    with pytest.raises(InputError, match=rf"only 0 of the train split's 3\d events .* --set probe_hours={hours}$"):
        RECIPE.check(Config(), data)
    RECIPE.check(Config(probe_hours=float(hours)), data)


def test_deaths_within_the_first_step_need_shorter_steps(tmp_path):
    with pytest.raises(InputError, match="shorter --step"):
        RECIPE.check(Config(), shards_of(tmp_path, np.where(DIED, 1, 20)))


@pytest.mark.parametrize("over", [DIED, ~DIED, np.full(200, True)], ids=["deaths", "survivors", "all"])
def test_a_test_split_with_an_outcome_missing_is_refused_or_else_has_no_score(tmp_path, over):
    test = np.isin(np.arange(200), np.array(shards_of(tmp_path, np.full(200, 2)).manifest.splits["test"], int))
    (tmp_path := tmp_path / "cut").mkdir()
    with pytest.raises(InputError, match="only 0 of the test split's"):
        RECIPE.check(Config(), shards_of(tmp_path, np.where(test & over, 4, 20)))
    metrics = scored(without_listed_lengths(tmp_path), None, "test").metrics
    assert math.isnan(metrics["auroc"])
    assert math.isnan(metrics["average_precision"])
    assert metrics["stays_ended_early"] == (test & over).sum()


def test_the_simulated_cohort_needs_no_flag(icu_data):
    RECIPE.check(Config(), icu_data)


@pytest.mark.parametrize(("left", "is_refused"), [(1, True), (2, False)])
def test_a_quarter_of_a_small_splits_deaths_are_enough(tmp_path, left, is_refused):
    validation = np.array(shards_of(tmp_path, np.full(200, 2)).manifest.splits["validation"], int)
    (tmp_path := tmp_path / "cut").mkdir()
    data = shards_of(tmp_path, np.where(np.isin(np.arange(200), validation[DIED[validation]][left:]), 4, 20))
    with pytest.raises(InputError, match="only 1 of the validation split's 8 events") if is_refused else nullcontext():
        RECIPE.check(Config(), data)
