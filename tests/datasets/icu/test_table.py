import gzip
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.preprocessing import scale_and_fill
from medsweep_datasets.icu.stays import grid_of, load_stays, to_raw_units
from medsweep_datasets.icu.table import stay_table
from medsweep_datasets.icu.table.predict import predict
from medsweep_datasets.raw import tables
from tests.own_table import LONG, WIDE, long_rows, prepared, widened

ROWS = long_rows()
PEOPLE = {"label": "Died", "patient": "Patient"}
MINUTES = (ROWS["Charted"] - ROWS.groupby("Stay")["Charted"].transform("min")).dt.total_seconds().astype(int) // 60
ELAPSED = ROWS.assign(Charted=[f"{minutes // 60}:{minutes % 60:02}" for minutes in MINUTES])
APART = ROWS.assign(Day=ROWS["Charted"].dt.normalize(), Charted=ROWS["Charted"].dt.time)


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
    "hours and minutes": (ELAPSED, {**LONG, "time_unit": "hours"}),
    "a day and a time": (csv(APART, date_format="%d/%m/%Y"), {**LONG, "day": "Day"}),
    "a day and a time, wide": (widened(APART), {**WIDE, "day": "Day", "name": "t.parquet"}),
    "SAS": (csv(date_format="%d%b%Y:%H:%M:%S"), LONG),
    "Oracle": (csv(date_format="%d-%b-%y %I.%M.%S %p"), LONG),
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
        (APART, {}, "may be the time of day.* --day"),
        (APART.assign(Day=ROWS["Charted"]), {"day": "Day"}, "row 2, column Day: .* has a time of its own"),
        (with_cell("Day", "", APART), {"day": "Day"}, "row 7, column Day: an empty cell gives no date"),
        (ROWS.assign(Charted=1.7e9 + 60 * MINUTES), {"time_unit": "seconds"}, "Dates that are numbers"),
        (ROWS.assign(day_offset_h=MINUTES / 60), {"time": "day_offset_h"}, "names two units"),
        (ROWS, {"ignore": ["HR", "Hart"]}, "no variable Hart to --ignore"),
        (widened(ROWS), {"variable": None, "value": None, "ignore": ["Dead"]}, "no variable Dead to --ignore"),
        (ROWS.assign(Died=0), {}, "all stays one outcome"),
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


def test_a_leaking_column_and_a_mistyped_month_are_pointed_out(tmp_path):
    rows = widened(ROWS).assign(Patient=lambda rows: rows["Patient"].str[1:])
    notes = "\n".join(prepared(tmp_path, with_cell("Charted", "2024-04-09 21:00", rows), **WIDE).notes)
    assert "a wide table of 5 variables: Died, Heart Output, HR, Patient, pH." in notes
    assert "never change within a stay: Died, Patient." in notes
    assert "weeks from the rest of their stays: 7." in notes


def test_accents_are_one_name_however_they_are_stored(tmp_path):
    rows = ROWS.assign(Item=np.where(ROWS.index % 2, "Temp\u00e9rature", "Tempe\u0301rature"))
    assert len(prepared(tmp_path, rows, **LONG).settings["concepts"]) == 1


@pytest.mark.parametrize(
    ("concepts", "message"),
    [
        ("variable,concept,low,high,scale\nHR,heart,20,300,none\n", "row 2, column scale: 'none' fills gaps with 0"),
        ("variable,concept,Min,Max\nHR,heart,20,300\n", "Name a range's columns low and high"),
    ],
)
def test_a_concept_map_that_would_mislead_is_refused(tmp_path, concepts, message):
    (tmp_path / "map.csv").write_text(concepts)
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, ROWS, **LONG, concepts=tmp_path / "map.csv")


@pytest.mark.parametrize("scale", ["standard", "log"])
def test_the_fill_of_a_variable_with_no_possible_value_survives_raw_units(tmp_path, scale):
    (tmp_path / "map.csv").write_text(f"variable,concept,low,high,scale\npH,blood,20,30,{scale}\n")
    manifest = prepared(tmp_path, ROWS, **LONG, concepts=tmp_path / "map.csv")
    data = Shards(tmp_path / "shards")
    values = load_stays(data, "train").values[:1]
    again = scale_and_fill(grid_of(data).place(np.zeros(1), to_raw_units(data, values)), **manifest.scaling)
    np.testing.assert_allclose(again, values, atol=1e-4)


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
        (APART, {"day": "Day"}),
        (widened(ROWS.assign(Charted=MINUTES)).rename(columns={"Charted": "minute"}), {}),
        (ROWS.assign(Charted=MINUTES / 60).rename(columns={"Charted": "t"}), {"time": "t", "time_unit": "hours"}),
    ],
    ids=["as trained", "with another variable", "wide", "with days apart", "in the model's columns", "by flags"],
)
def test_predict_hands_the_model_the_same_rows_from_any_layout(clean, tmp_path, content, flags):
    found = handed_to_the_model(clean, tmp_path, content, **flags)
    expected = widened(ROWS.assign(Charted=MINUTES)).sort_values(["Stay", "Charted"])
    assert found["stay"].tolist() == expected["Stay"].tolist()
    np.testing.assert_allclose(found.iloc[:, 1:], expected[["Charted", *grid_of(clean).names]], rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"), [(ROWS.assign(Charted=MINUTES), "no known unit"), (APART, "may be the time of day")]
)
def test_predict_does_not_guess_at_times_unlike_the_training_tables(clean, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        handed_to_the_model(clean, tmp_path, content)


def handed_to_the_model(data, folder, content, **flags):
    echo = SimpleNamespace(grid=grid_of(data), columns=data.manifest.layout["columns"], predict=lambda rows: rows)
    (folder / "new.csv").write_text(content if isinstance(content, str) else csv(content))
    predict(echo, folder / "new.csv", folder, lambda what, count: None, **flags)
    return pd.read_csv(folder / "latents.csv")
