import gzip
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.preprocessing import scale_and_fill
from medsweep_datasets.icu.stays import grid_of, load_stays, to_raw_units
from medsweep_datasets.icu.table import spool, stay_rows, stay_table
from medsweep_datasets.raw import tables
from medsweep_datasets.shards.destination import preparing
from tests.own_table import LONG, WIDE, long_rows, prepared, widened

ROWS = long_rows()
PEOPLE = {"label": "Died", "patient": "Patient"}
MINUTES = (ROWS["Charted"] - ROWS.groupby("Stay")["Charted"].transform("min")).dt.total_seconds().astype(int) // 60
ELAPSED = ROWS.assign(Charted=[f"{minutes // 60}:{minutes % 60:02}" for minutes in MINUTES])
UNIX = (ROWS["Charted"] - pd.Timestamp(0)).dt.total_seconds().astype(int)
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
    "minutes": (ROWS.assign(Charted=MINUTES), {**LONG, "time_unit": "minutes"}),
    "hours": (ROWS.assign(Charted=MINUTES / 60), {**LONG, "time_unit": "hours"}),
    "a unit in the name": (ROWS.assign(elapsedDays=MINUTES / 1440), {**LONG, "time": "elapsedDays"}),
    "hours and minutes": (ELAPSED, {**LONG, "time_unit": "hours"}),
    "a day and a time": (csv(APART, date_format="%d/%m/%Y"), {**LONG, "day": "Day"}),
    "a day and a time, wide": (widened(APART), {**WIDE, "day": "Day", "name": "t.parquet"}),
    "SAS": (csv(date_format="%d%b%Y:%H:%M:%S"), LONG),
    "Oracle": (csv(date_format="%d-%b-%y %I.%M.%S %p"), LONG),
    "durations": (ROWS.assign(Charted=pd.to_timedelta(MINUTES, "min")), LONG),
    "Parquet durations": (ROWS.assign(Charted=pd.to_timedelta(MINUTES, "min")), {**LONG, "name": "t.parquet"}),
    "Unix times": (ROWS.assign(Charted=UNIX), {**LONG, "time_unit": "seconds"}),
    "Unix milliseconds": (ROWS.assign(time_ms=UNIX * 1000).drop(columns="Charted"), {**LONG, "time": "time_ms"}),
    "a spreadsheet's serials": (ROWS.assign(Charted=UNIX / 86_400 + 25_569), {**LONG, "time_unit": "days"}),
    "a format of its own": (csv(date_format="%Y%m%d%H%M"), {**LONG, "time_format": "%Y%m%d%H%M"}),
    "named zones": (csv(date_format="%b %d, %Y %H:%M CET"), LONG),
    "a day and AM or PM": (APART.assign(Charted=ROWS["Charted"].dt.strftime("%I:%M %p")), {**LONG, "day": "Day"}),
    "UTF-16": (csv(sep="\t").encode("utf-16"), {**LONG, "encoding": "utf-16"}),
    "Zstandard": (pyarrow.compress(csv().encode(), "zstd", asbytes=True), {**LONG, "name": "t.csv.zst"}),
    "a workbook": (widened(ROWS), {**WIDE, "name": "t.xlsx"}),
    "a title of several lines": ('"Ward 3\nJanuary",,,,,\n' + csv(), LONG),
    "a wrapped heading": (csv(widened(ROWS)).replace("Heart Output", '"Heart\nOutput"'), WIDE),
    "cells to spare": (csv().replace("\n", ",,\n").replace(",,\n", "\n", 1), LONG),
    "a row of units": (csv(widened(ROWS)).replace("\n", "\nlocal,id,id,0/1,L/min,1/min,\n", 1), WIDE),
    "joined exports": (csv(ROWS[:50]) + csv(ROWS[50:]), LONG),
    "other empty cells": (csv(widened(ROWS), na_rep="Null"), WIDE),
    "a stand-in": (widened(ROWS).fillna(-999), WIDE),
    "a stand-in of its own": (csv(widened(ROWS), na_rep="not done"), {**WIDE, "missing": ["Not done"]}),
    "limits": (ROWS.assign(Result=np.where(ROWS.index % 9, "", "<") + ROWS["Result"].astype(str)), LONG),
    "one unit each": (ROWS.assign(Unit=ROWS["Item"].map({"HR": "/min", "pH": ""})), LONG),
    "a note of several lines": (ROWS.assign(Note=[f"calm, warm\nsleeps, {n}" for n in ROWS.index]), LONG),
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
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(spool, "RECORDS_AT_ONCE", 90)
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
        (with_cell("Result", "37 C"), {}, "row 7, column Result: a cell like '## A' is not a number. Remove the unit"),
        (with_cell("Charted", "2042-01-09 21:00"), {}, "row 7, column Charted: this date makes its stay"),
        (with_cell("Charted", "0224-01-09 21:00"), {}, "row 7, column Charted: .* Check its year"),
        (with_cell("Charted", "2023-01-10 21:00"), {}, "row 7, column Charted: .* days from the rest of its stay"),
        (with_cell("Charted", "2024-02-30 21:00"), {}, "row 7, column Charted: .* is not a date"),
        (with_cell("Charted", "2024-01-09 21:00+01:00"), {}, "row 7, column Charted: .* time zone"),
        (with_cell("Charted", ""), {}, "row 7, column Charted: an empty cell gives no time"),
        (with_cell("Charted", 1e12, ROWS.assign(Charted=MINUTES)), {"time_unit": "minutes"}, "row 7, .* over 366 days"),
        (with_cell("Stay", ""), {}, "row 7, column Stay: an empty cell"),
        (with_cell("Stay", "s00"), {}, "row 7, column Stay: this id differs .* row 2, only in letter case"),
        (with_cell("Stay", "1.23E+11"), {}, "row 7, column Stay: this cell is an id that was rounded"),
        (with_cell("Item", ""), {}, "row 7, column Item: an empty cell"),
        (with_cell("Item", "Minute"), {}, "a variable cannot be named Minute"),
        (with_cell("Died", 2), {}, "row 7, column Died: this label is not 1 or 0"),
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
        (ROWS.assign(Charted=UNIX), {}, "does not name its unit.* Unix times are seconds"),
        (with_cell("Result", "120/80"), {}, "row 7, column Result: .* Give each of its two numbers a variable"),
        (with_cell("Result", 9999), {}, "HR has the value 9999, .* give --missing 9999"),
        (with_cell("Item", "hr"), {}, "row 7, column Item: hr differs from HR only in letter case"),
        (with_cell("Died", "Infinity"), {}, "row 7, column Died: .* the limit for a label"),
        (ROWS.assign(Died=ROWS["Died"] + 1), {}, "only two values. Write 1 for an event"),
        (with_cell("Unit", "kPa", ROWS.assign(Unit="mm Hg")), {}, "row 7: HR is in kPa here, and in mm Hg before"),
        (with_cell("Patient", "0104", ROWS.assign(Patient="104")), {}, "row 7, .* row 2, only in leading zeros"),
        (csv(ROWS) + "\n(40 rows affected)\n", {}, f"row {len(ROWS) + 3}: it has 1 of the header's 6 cells"),
        (csv(ROWS).encode("utf-16"), {}, "is not UTF-8 text. .* --encoding utf-16"),
        (csv(ROWS).encode("utf-16-le"), {}, "NUL bytes.* --encoding utf-16"),
        pytest.param(csv(ROWS) + "a" * 2**20, {}, "over 1,048,576 characters", id="a long line"),
        (csv(widened(ROWS)).replace("pH", "", 1), {"variable": None, "value": None}, "has values and no heading"),
        (ROWS, {"encoding": "windows"}, "--encoding takes a name"),
        (ROWS, {"timezone": "Zurich"}, "--timezone takes a name"),
        (ROWS.assign(day_offset_h=MINUTES / 60), {"time": "day_offset_h"}, "names two units"),
        (ROWS, {"ignore": ["HR", "Hart"]}, "no variable Hart to --ignore"),
        (widened(ROWS), {"variable": None, "value": None, "ignore": ["Dead"]}, "no variable Dead to --ignore"),
        (ROWS.assign(Died=0), {}, "all stays one outcome"),
        (ROWS.head(0), {}, "No stay in .* has a measurement"),
        (ROWS, {"time": "when"}, "no column named when. Its columns are Charted, Item"),
        (ROWS, {"value": None}, "both --variable and --value"),
        (ROWS, {"step": "90s"}, "--step takes whole minutes"),
        (ROWS, {"max_gap": "40"}, "--max-gap takes a duration"),
        (ROWS.assign(Charted="noon"), {}, "row 2, column Charted: .* is not a number, nor a time"),
        (ROWS, {"step": "1"}, "--step takes whole minutes"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_row_and_leaves_no_shards(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, content, **{**LONG, **PEOPLE, **options})
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_accents_are_one_name_however_they_are_stored(tmp_path):
    rows = ROWS.assign(Item=np.where(ROWS.index % 2, "Temp\u00e9rature", "Tempe\u0301rature"))
    assert len(prepared(tmp_path, rows, **LONG).settings["concepts"]) == 1


@pytest.mark.parametrize(
    ("concepts", "message"),
    [
        ("variable,concept,low,high,scale\nHR,heart,20,300,none\n", "row 2, column scale: .* fills gaps with 0"),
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
    manifest = prepared(tmp_path, rows, **LONG, time_unit="minutes", concepts=tmp_path / "map.csv", ignore=["sex"])
    assert manifest.settings["concepts"] == ["heart", "heart", "ph"]
    assert manifest.dropped == {
        "impossible values of hr": 1,
        "measurements before admission": 1,
        "rows of ignored variables": 1,
        "rows with no value": 2,
        "stays with no measurement": 1,
    }
    notes = "\n".join(manifest.notes)
    assert all(part in notes for part in ("its own: pH", "not in the table: lactate"))


def test_prepare_gives_the_horizon_and_the_stays_that_are_over_by_then(tmp_path):
    lengths = [60, 60, 60, 10] * 9 + [60, 60, 25, 24]
    rows = pd.DataFrame(
        [(stay, hour, stay % 4 == 3, hour % 7) for stay, length in enumerate(lengths) for hour in range(length)],
        columns=["stay", "hours", "died", "hr"],
    )
    manifest = prepared(tmp_path, rows, stay="stay", time="hours", label="died")
    assert re.search(
        "died .* first 24 hours, in 30 stays, with 0 events. Another 10 stays, with 10 events,", manifest.notes[-1]
    )
    for split, stays in manifest.splits.items():
        for outcome, died in (("events", True), ("non-events", False)):
            expected = Counter(lengths[stay] for stay in map(int, stays) if (stay % 4 == 3) == died)
            assert manifest.stay_lengths[split][outcome] == sorted(map(list, expected.items()))


def test_rows_that_pad_a_stay_do_not_lengthen_it(tmp_path):
    (tmp_path / "map.csv").write_text("variable,concept,low,high\nhr,heart,20,300\n")
    rows = pd.DataFrame({"stay": "a", "hours": range(48), "age": 70, "hr": [80, 90, 85] + [-999] * 5 + [None] * 40})
    manifest = prepared(tmp_path, rows, stay="stay", time="hours", inputs=["age"], concepts=tmp_path / "map.csv")
    assert manifest.counts["train"]["steps"] == 3


@pytest.mark.parametrize("column", ["time", "t_m", "offset_first_48h"])
def test_the_unit_of_times_is_never_guessed(tmp_path, column):
    rows = pd.DataFrame({"stay": "a", column: range(120), "hr": range(120)})
    with pytest.raises(InputError, match=f"column {column} does not name its unit. Give --time-unit"):
        prepared(tmp_path, rows, stay="stay", time=column)
    assert prepared(tmp_path, rows, stay="stay", time=column, time_unit="hours").counts["train"]["steps"] == 120


@pytest.mark.parametrize("stays", [1, 12])
@pytest.mark.parametrize("date", ["2023-12-09 21:00", "2024-02-10 05:00"])
def test_a_mistyped_month_is_refused_until_the_gap_is_called_real(tmp_path, stays, date):
    rows = with_cell("Charted", date, long_rows(stays))
    with pytest.raises(InputError, match=r"row 7, column Charted: this date is 30 days from .* give --max-gap 31d"):
        prepared(tmp_path, rows, **LONG)
    counts = prepared(tmp_path, rows, **LONG, max_gap="31d").counts
    assert max(split["longest stay"] for split in counts.values()) > 30 * 24


def test_dates_need_no_order_where_no_stay_passes_midnight(tmp_path):
    rows = long_rows(2, hours=3)
    digest = prepared(tmp_path, rows, **LONG).digest
    assert prepared(tmp_path, csv(rows.iloc[:, :4], date_format="%m/%d/%Y %H:%M"), **LONG).digest == digest


@pytest.mark.parametrize("column", ["Charted", "Result", "Died"])
@pytest.mark.parametrize("rows", [ROWS, ELAPSED, ROWS.assign(Charted=MINUTES)], ids=["dates", "elapsed", "numbers"])
def test_an_error_shows_a_cells_shape_and_not_its_value(tmp_path, rows, column):
    with pytest.raises(InputError, match=f"row 7, column {column}: a cell like 'Aaaaaa-#####' ") as error:
        prepared(tmp_path, with_cell(column, "Müller-48213", rows), **LONG, **PEOPLE, time_unit="minutes")
    assert not re.search("ller|48213", str(error.value))


def test_a_first_row_of_data_is_not_listed_as_the_header(tmp_path):
    with pytest.raises(InputError, match=r"has no column named stay\.$"):
        prepared(tmp_path, "7000035,hours,81.5\n", stay="stay", time="hours")


def test_a_stray_quote_is_refused_and_takes_no_rows_with_it(tmp_path):
    rows = with_cell("Note", "QUOTEbetter", widened(ROWS).assign(Note=""))
    content = csv(rows.assign(Note=rows["Note"].mask(rows.index == 40, "2QUOTE")), sep="\t").replace("QUOTE", '"')
    with pytest.raises(InputError, match=r"row 7: a quote .* takes in the following rows"):
        prepared(tmp_path, content, **WIDE, **PEOPLE, ignore=["note"])


def test_a_change_of_the_clocks_is_undone_by_the_zone(tmp_path):
    local = "stay,at,hr\na,2024-03-31 01:00,60\na,2024-03-31 03:00,61\n"
    named = 'stay,at,hr\na,"Mar 31, 2024 01:00 GMT+1",60\na,"Mar 31, 2024 03:00 GMT+2",61\n'
    for content, options, steps in ((local, {}, 3), (local, {"timezone": "Europe/Zurich"}, 2), (named, {}, 2)):
        with preparing(tmp_path / "shards", overwrite=True):
            manifest = prepared(tmp_path, content, stay="stay", time="at", **options)
        assert manifest.counts["train"]["steps"] == steps
        assert any("--timezone" in note for note in manifest.notes) == (steps == 3)
    with pytest.raises(InputError, match=r"row 3, column at: .* clocks of Europe/Zurich skipped"):
        prepared(tmp_path, local.replace("03:00", "02:30"), stay="stay", time="at", timezone="Europe/Zurich")


def test_words_are_read_as_one_and_zero_and_each_reading_is_stated(tmp_path):
    rows = widened(ROWS).assign(Ventilated=lambda rows: rows.index % 3 == 0)
    digest = prepared(tmp_path, rows.astype({"Ventilated": int}), **WIDE).digest
    worded = rows.assign(Ventilated=rows["Ventilated"].map({True: "Yes", False: "no"}), HR=rows["HR"].fillna(-9999))
    manifest = prepared(tmp_path, worded, **WIDE)
    notes = "\n".join(manifest.notes)
    assert manifest.digest == digest and re.search("read as 1.* Ventilated", notes) and re.search("-999.* HR", notes)


def test_a_stay_that_is_too_large_to_hold_gives_the_same_steps(clean, tmp_path, monkeypatch):
    for module, name in ((stay_rows, "MOST_CELLS_AS_GIVEN"), (stay_table, "MEASUREMENTS_AT_ONCE")):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, 30)
            patch.setattr(spool, "_BLOCK", 7)
            assert prepared(tmp_path, ROWS, **LONG, **PEOPLE).digest == clean.manifest.digest


def test_a_huge_stay_is_refused_by_its_row(tmp_path):
    rows = pd.DataFrame({"stay": "a", "days": [0, 300], **{f"v{number}": [1, 2] for number in range(30)}})
    with pytest.raises(InputError, match="row 2, column days: this stay has 12,960,030 cells"):
        prepared(tmp_path, rows, stay="stay", time="days", step="1m")
