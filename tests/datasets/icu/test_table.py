import gzip
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import grid_of, load_stays, to_raw_units
from medsweep_datasets.icu.table import stay_table
from medsweep_datasets.icu.table.predict import predict
from medsweep_datasets.raw import tables
from tests.own_table import LONG, WIDE, long_rows, prepared, widened

ROWS = long_rows()
PEOPLE = {"label": "Died", "patient": "Patient"}
MINUTES = (ROWS["Charted"] - ROWS.groupby("Stay")["Charted"].transform("min")).dt.total_seconds().astype(int) // 60


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    prepared(folder, ROWS, **LONG, **PEOPLE)
    return Shards(folder / "shards")


def test_shards_hold_each_hours_mean_and_a_patients_stays_share_a_split(clean):
    names, seen = grid_of(clean).names, []
    assert names == ["Heart Output", "HR", "pH"]
    means = ROWS.assign(hour=MINUTES // 60).pivot_table("Result", ["Patient", "Stay", "hour"], "Item")[names]
    for split, patients in clean.manifest.splits.items():
        stays, seen = load_stays(clean, split), seen + patients
        assert stays.ids == np.repeat(patients, 2).tolist()
        found = np.where(stays.observed, to_raw_units(clean, stays.values), np.nan)[stays.observed.any(1)]
        np.testing.assert_allclose(found, pd.concat([means.loc[patient] for patient in patients]), rtol=1e-5)
        assert stays.died.tolist() == [died for id in patients for died in (int(id[1:]) % 2 == 0, 0)]
    assert sorted(seen) == sorted(set(ROWS["Patient"]))


def csv(rows=ROWS, **settings):
    return rows.to_csv(index=False, **settings)


SAVED = {
    "wide": (widened(ROWS), WIDE),
    "wide Parquet": (widened(ROWS).set_index("Stay"), {**WIDE, "name": "other.parquet"}),
    "wide with row numbers": (widened(ROWS).iloc[:, ::-1].to_csv(), WIDE),
    "long Parquet": (ROWS.astype({"Item": "category", "Died": bool}), {**LONG, "name": "t.parquet"}),
    "zoned": (ROWS.assign(Charted=ROWS["Charted"].dt.tz_localize("Asia/Tokyo")), LONG),
    "gzip": (gzip.compress(csv().encode()), {**LONG, "name": "t.csv.gz"}),
    "German": (csv(widened(ROWS), sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"), WIDE),
    "tabs and commas": (csv(widened(ROWS), sep="\t", decimal=","), WIDE),
    "American": (csv(date_format="%m/%d/%y %I:%M %p"), LONG),
    "British": (csv(date_format="%d/%m/%Y %H:%M:%S"), LONG),
    "named months": (csv(date_format="%d-%b-%Y %H:%M"), LONG),
    "title and gaps": ("\ufeffWard 3, January\r\n\r\n" + csv(lineterminator="\r\n,,,,,\r\n\r\n"), LONG),
    "capitals": (csv(ROWS.assign(Died=ROWS["Died"].map({0: "no", 1: "yes"}))).upper(), LONG),
    "shuffled": (ROWS.sample(frac=1, random_state=0), LONG),
    "one label a stay": (ROWS.assign(Died=ROWS["Died"].mask(ROWS["Stay"].duplicated())), LONG),
    "minutes": (ROWS.assign(Charted=MINUTES), LONG),
    "hours": (ROWS.assign(Charted=MINUTES / 60), {**LONG, "time_unit": "hours"}),
    "a unit in the name": (ROWS.assign(elapsedDays=MINUTES / 1440), {**LONG, "time": "elapsedDays"}),
    "hours and minutes": (ROWS.assign(Charted=[f"{m // 60}:{m % 60:02}" for m in MINUTES]), LONG),
    "durations": (ROWS.assign(Charted=pd.to_timedelta(MINUTES, "min")), LONG),
    "Parquet durations": (ROWS.assign(Charted=pd.to_timedelta(MINUTES, "min")), {**LONG, "name": "t.parquet"}),
    "an ignored column": (widened(ROWS).assign(Ward="east"), {**WIDE, "ignore": ["ward"]}),
}


@pytest.mark.parametrize("form", SAVED)
def test_however_it_is_saved_a_table_gives_the_same_shards(clean, tmp_path, form):
    content, options = SAVED[form]
    assert prepared(tmp_path, content, **options, **PEOPLE).digest == clean.manifest.digest


@pytest.mark.parametrize("form", ["shuffled", "British", "wide Parquet", "title and gaps"])
def test_a_table_read_in_many_parts_gives_the_same_shards(clean, tmp_path, monkeypatch, form):
    monkeypatch.setattr(tables, "CELLS_AT_ONCE", 300)
    monkeypatch.setattr(stay_table, "MEASUREMENTS_AT_ONCE", 100)
    content, options = SAVED[form]
    assert prepared(tmp_path, content, **options, **PEOPLE).digest == clean.manifest.digest


def with_cell(column, cell, rows=ROWS):
    """In the file's row 7."""
    rows = rows.astype({column: object})
    rows.loc[5, column] = cell
    return rows


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (with_cell("Result", "37 C"), {}, "row 7, column Result: '37 C' is not a number. Remove the unit"),
        (with_cell("Charted", "2042-01-09 21:00"), {}, "row 7, column Charted: '2042-01-09 21:00:00' makes its stay"),
        (with_cell("Charted", "0224-01-09 21:00"), {}, "row 7, column Charted: .* Check its year"),
        (with_cell("Charted", "2023-01-10 21:00"), {}, "row 7, column Charted: .* days from the rest of its stay"),
        (with_cell("Charted", "2024-02-30 21:00"), {}, "row 7, column Charted: .* is not a date"),
        (with_cell("Charted", "2024-01-09 21:00+01:00"), {}, "row 7, column Charted: .* time zone"),
        (with_cell("Charted", ""), {}, "row 7, column Charted: an empty cell gives no time"),
        (with_cell("Charted", 1e12, ROWS.assign(Charted=MINUTES)), {}, "row 7, .* over 366 days after admission"),
        (with_cell("Stay", ""), {}, "row 7, column Stay: an empty cell"),
        (with_cell("Stay", "s00"), {}, "row 7, column Stay: this cell differs .* only in letter case"),
        (with_cell("Stay", "1.23E+11"), {}, "row 7, column Stay: this cell is an id that was rounded"),
        (with_cell("Item", ""), {}, "row 7, column Item: an empty cell"),
        (with_cell("Item", "Minute"), {}, "a variable cannot be named Minute"),
        (with_cell("Died", 2), {}, "row 7, column Died: '2' is not 1 or 0"),
        (with_cell("Died", 0), {}, "row 7, column Died: this cell differs from an earlier row"),
        (with_cell("Patient", "P9"), {}, "row 7, column Patient: this cell differs from an earlier row"),
        (ROWS.assign(Patient=ROWS["Patient"].replace("P1", "NULL")), {}, "Patient is empty in all rows of 2 stays"),
        (csv(long_rows(2), date_format="%d/%m/%Y %H:%M"), {}, "row 2, column Charted: .* ambiguous date.* --dates"),
        (SAVED["British"][0], {"dates": "month-first"}, "is not a month-first date"),
        (ROWS.assign(Charted=MINUTES / 60), {}, "does not name its unit.* --time-unit"),
        (ROWS.iloc[[0] * 1001].assign(Item=range(1001)), {}, "over 1,000 variables"),
        (ROWS.head(0), {}, "No stay in .* has a measurement"),
        (ROWS, {"time": "when"}, "no column named when. Its columns are Charted, Item"),
        (ROWS, {"value": None}, "both --variable and --value"),
        (ROWS, {"step": "90s"}, "--step takes whole minutes"),
        (ROWS, {"step": "1"}, "--step takes whole minutes"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_row_and_leaves_no_shards(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, content, **{**LONG, **PEOPLE, **options})
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_a_huge_grid_is_refused_before_it_is_built(tmp_path):
    rows = pd.DataFrame({"stay": np.arange(1000), "days": 300, **{f"v{number}": 1 for number in range(10)}})
    with pytest.raises(InputError, match="a grid of 4,320,010,000 cells"):
        prepared(tmp_path, rows, stay="stay", time="days", step="1m")


def test_long_steps_allow_years_of_follow_up(tmp_path):
    rows = "stay,date,weight\na,2020-01-01,80\na,2023-01-01,75\n"
    assert prepared(tmp_path, rows, stay="stay", time="date", step="7d").counts["train"]["steps"] == 1096 // 7 + 1


def test_what_is_left_out_is_counted_and_a_concept_map_gives_ranges(tmp_path):
    (tmp_path / "map.csv").write_text("Variable;Concept;High\nhr;Heart;300\nheart output;heart;\nlactate;blood;\n")
    extra = [
        ("S00", -5, "HR", 70),
        ("S00", 5, "HR", 900),
        ("S00", 5, "HR", None),
        ("S00", 5, "Sex", "F"),
        ("X", 0, "HR", None),
    ]
    rows = pd.concat([ROWS.assign(Charted=MINUTES), pd.DataFrame(extra, columns=[*LONG.values()])])
    manifest = prepared(tmp_path, rows, **LONG, concepts=tmp_path / "map.csv", ignore=["sex"])
    assert manifest.settings["concepts"] == ["heart", "heart", "ph"]
    assert manifest.dropped == {
        "impossible values of hr": 1,
        "measurements before admission": 1,
        "rows of ignored variables": 1,
        "rows with no value": 2,
        "stays with no measurement": 1,
    }
    notes = "\n".join(manifest.notes)
    assert all(part in notes for part in ("not read: Patient, Died", "its own: pH", "not in the table: lactate"))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (ROWS, {}),
        (pd.concat([ROWS, ROWS.head(1).assign(Item="Note", Result="restless")]).drop(columns="Died"), {}),
        (SAVED["German"][0], {}),
        (widened(ROWS.assign(Charted=MINUTES)).rename(columns={"Charted": "minute"}), {}),
        (ROWS.assign(Charted=MINUTES / 60).rename(columns={"Charted": "t"}), {"time": "t", "time_unit": "hours"}),
    ],
    ids=["as trained", "with another variable", "wide", "in the model's columns", "by flags"],
)
def test_predict_hands_the_model_the_same_rows_from_any_layout(clean, tmp_path, content, flags):
    echo = SimpleNamespace(grid=grid_of(clean), columns=clean.manifest.layout["columns"], predict=lambda rows: rows)
    (tmp_path / "new.csv").write_text(content if isinstance(content, str) else csv(content))
    predict(echo, tmp_path / "new.csv", tmp_path, lambda what, count: None, **flags)
    found = pd.read_csv(tmp_path / "latents.csv")
    expected = widened(ROWS.assign(Charted=MINUTES)).sort_values(["Stay", "Charted"])
    assert found["stay"].tolist() == expected["Stay"].tolist()
    np.testing.assert_allclose(found.iloc[:, 1:], expected[["Charted", *echo.grid.names]], rtol=1e-6)
