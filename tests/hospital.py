"""A made-up hospital's four tables: wide vital signs, long laboratory values, admissions and outcomes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from medsweep_datasets.icu.table.prepare import prepare
from tests.own_table import saved

NAMES = ("vitals", "labs", "static", "outcomes")
COLUMNS = {"stay": "stay", "time": "charted", "variable": "item", "value": "result", "patient": "mrn"}


def hospital(stays=60, seed=0):
    """Two stays a patient. The first measurement comes 90 minutes after admission."""
    random, numbers = np.random.default_rng(seed), np.arange(stays)
    static = pd.DataFrame(
        {
            "stay": 5000 + numbers,
            "mrn": [f"P{number // 2}" for number in numbers],
            "admitted": pd.Timestamp("2024-01-10 08:15") + pd.to_timedelta(31 * numbers, "h"),
            "age": random.integers(20, 90, stays),
            "sex": np.where(numbers // 6 % 2, "Female", "Male"),
            "weight": np.where(numbers % 7, random.normal(80, 10, stays).round(1), np.nan),
        }
    )
    owners = np.repeat(numbers, lengths := random.integers(3, 14, stays))
    minutes = 90 + 50 * np.concatenate([np.arange(length) for length in lengths])
    when = pd.DataFrame({"stay": 5000 + owners, "charted": static["admitted"].to_numpy()[owners]})
    when["charted"] += pd.to_timedelta(minutes, "min")
    rows = len(when)
    vitals = when.assign(HR=random.integers(50, 130, rows), Temp=random.normal(37, 1, rows).round(1))
    labs = when.assign(Platelets=random.integers(50, 2400, rows), pH=random.normal(7.35, 0.1, rows).round(2))[::2]
    labs = labs.melt(["stay", "charted"], var_name="item", value_name="result")
    outcomes = pd.DataFrame({"stay": 5000 + numbers, "sepsis": (numbers % 3 == 0).astype(int)})
    return SimpleNamespace(vitals=vitals, labs=labs, static=static, outcomes=outcomes, minutes=minutes)


def prepared(folder, tables, **options):
    """From folder/raw, which holds them all, into folder/shards."""
    paths = {name: saved(folder / f"raw/{name}.csv", getattr(tables, name)) for name in NAMES}
    options = {**COLUMNS, "static": [paths["static"]], "outcomes": [paths["outcomes"]], **options}
    return prepare(folder / "raw", folder / "shards", **{name: value for name, value in options.items() if value})
