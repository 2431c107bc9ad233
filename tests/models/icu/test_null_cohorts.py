"""Simulated cohorts whose labels have nothing to do with their measurements, from a table to its scores."""

import math
import re

import numpy as np
import pandas as pd
import pytest
import torch

from medsweep_datasets import InputError, Shards
from medsweep_models import dgpvae, vae
from medsweep_models.autoencoding.model import alone
from medsweep_models.icu.objectives import raw_inputs
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.series_probe import series_auroc
from tests.own_table import prepared

CPU = torch.device("cpu")
SMALL = {"latent_dim": 4, "batch_size": 16, "conv_channels": 16, "encoder_widths": (16,), "decoder_widths": (16,)}
ROLES = {"stay": "stay", "time": "hours", "label": "died"}
# The shortest and longest stay in hours: of survivors, then of deaths.
LENGTHS = {
    "deaths are over before the horizon": ((40, 40), (8, 16)),
    "survivors are over before the horizon": ((8, 16), (40, 40)),
    "deaths are shorter": ((12, 60), (2, 36)),
    "survivors are shorter": ((2, 36), (12, 60)),
}


def cohort(lengths=((12, 12), (12, 12)), patients=600, stays_each=1, labs=3, signal=0.0, seed=0):
    """Each patient has levels of their own. All drift over time, and half of the cells are empty.

    So a model can recognise a patient, and can tell how late in a stay it is.
    """
    random = np.random.default_rng(seed)
    died = (random.random(patients) < (0.35 if lengths[0] >= lengths[1] else 0.65)).astype(int)
    levels = random.normal(size=(patients, labs)) + signal * died[:, None]
    owner = np.arange(patients).repeat(stays_each)
    steps = random.integers(*np.array(lengths)[died[owner]].T, endpoint=True)
    stay = np.arange(len(owner)).repeat(steps)
    hours, patient = np.arange(len(stay)) - (np.cumsum(steps) - steps)[stay], owner[stay]
    values = levels[patient] + 0.2 * hours[:, None] + 0.3 * random.normal(size=(len(stay), labs))
    values[:, 1:][random.random((len(stay), labs - 1)) < 0.5] = np.nan
    table = pd.DataFrame(values.round(3)).add_prefix("lab")
    return table.assign(stay=stay, hours=hours, died=died[patient], patient=7000 + patient)


def shards_of(folder, table, **roles):
    prepared(folder, table, "table.parquet", **ROLES, **roles)
    return Shards(folder / "shards")


def accepted_horizon(data):
    """The data set's own or, if that is refused, the one that the refusal gives."""
    try:
        dgpvae.RECIPE.check(dgpvae.Config(), data)
    except InputError as error:
        hours = float(re.search(r"--set probe_hours=(\S+)$", str(error))[1])
        dgpvae.RECIPE.check(dgpvae.Config(probe_hours=hours), data)
        return hours
    return None


def standard_errors_from_chance(data):
    """For every AUROC that a sweep reports, on both held-out splits."""
    hours, found = accepted_horizon(data), {}
    config = dgpvae.Config(**SMALL, precision="float32", probe_hours=hours)
    pack, plain = dgpvae.RECIPE.packing.build(config, data, CPU, False), dgpvae.RECIPE.build(config, data, 0, CPU)
    pack.add("only", config, 0, None)
    pack.train(10)
    plain.load(pack.state("only"))
    encode, ada = alone(plain.model.causal_encoder()), vae.ICU_RECIPE.config(latent_dim=4, probe_hours=hours)
    for split in ("validation", "test"):
        raw = raw_inputs(config, data, 0, CPU, split)
        aurocs = {
            "raw inputs": raw.metrics["auroc"],
            "DGP-VAE": pack.score(["only"], split)[0].metrics["auroc"],
            "Ada-GVAE": vae.ICU_RECIPE.build(ada, data, 0, CPU).score(split).metrics["auroc"],
            "series": series_auroc(encode, data, split, probe_steps(config, data), 300),
        }
        outcomes = dict(zip(raw.patients, raw.per_patient["label"].tolist(), strict=True))
        patients, deaths = len(outcomes), sum(outcomes.values())
        error = math.sqrt((patients + 1) / (12 * deaths * (patients - deaths)))  # Mann and Whitney's
        assert error < 0.09
        found |= {(split, name): (auroc - 0.5) / error for name, auroc in aurocs.items()}
    return found


def assert_chance(data):
    found = standard_errors_from_chance(data)
    assert all(abs(errors) < 3 for errors in found.values()), found


@pytest.mark.parametrize("kind", LENGTHS)
def test_labels_tied_to_the_length_of_stay_score_as_chance(tmp_path, kind):
    assert_chance(shards_of(tmp_path, cohort(LENGTHS[kind]), patient="patient"))


@pytest.mark.parametrize("inputs", [[], ["age"]], ids=["empty rows", "rows with an age alone"])
def test_rows_that_pad_every_stay_to_one_length_do_not_hide_that_it_is_over(tmp_path, inputs):
    table = cohort(((30, 30), (30, 30)))
    ends = np.random.default_rng(0).integers(4, 12, 600)[table["stay"]]
    table.loc[(table["died"] == 1) & (table["hours"] >= ends), ["lab0", "lab1", "lab2"]] = np.nan
    table = table.assign(**dict.fromkeys(inputs, 20 + table["stay"] % 70))
    assert_chance(shards_of(tmp_path, table, patient="patient", inputs=inputs))


def test_repeated_patients_are_refused_until_named_and_then_score_as_chance(tmp_path):
    table = cohort(((6, 6), (6, 6)), patients=350, stays_each=4, labs=24)
    with pytest.raises(InputError, match="--patient"):
        shards_of(tmp_path, table)
    assert_chance(shards_of(tmp_path, table, patient="patient"))


def test_ids_and_outcomes_among_the_columns_are_refused_until_ignored_and_then_score_as_chance(tmp_path):
    table = cohort().eval("died_in_a_year = died").eval("record = stay + 1000 * died")
    with pytest.raises(InputError, match=r"(?s)(?=.*died_in_a_year)(?=.*record).*--ignore"):
        shards_of(tmp_path, table, patient="patient")
    assert_chance(shards_of(tmp_path, table, patient="patient", ignore=["died_in_a_year", "record"]))


def test_a_cohort_with_a_signal_does_not_score_as_chance(tmp_path):
    data = shards_of(tmp_path, cohort(LENGTHS["deaths are shorter"], signal=1.5), patient="patient")
    assert all(errors > 3 for errors in standard_errors_from_chance(data).values())
