"""What `predict` hands a model."""

import shlex

import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu import model_input, physionet2012
from medsweep_datasets.icu.stays import grid_of
from tests.own_table import LONG, echoed, long_rows, prepared, widened

ROWS = long_rows()
MINUTES = (ROWS["Charted"] - ROWS.groupby("Stay")["Charted"].transform("min")).dt.total_seconds().astype(int) // 60
APART = ROWS.assign(Day=ROWS["Charted"].dt.normalize(), Charted=ROWS["Charted"].dt.time)
NOTE = ROWS.head(1).assign(Item="Note", Result="restless")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On day-first dates, with a variable left out."""
    folder = tmp_path_factory.mktemp("trained")
    content = pd.concat([ROWS, NOTE.assign(Item="Bed")]).to_csv(index=False, date_format="%d/%m/%Y %H:%M")
    prepared(folder, content, **LONG, label="Died", patient="Patient", ignore=["bed"])
    return Shards(folder / "shards")


def handed(data, folder, content, **flags):
    (folder / "new.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False))
    return echoed(folder, folder / "new.csv", grid_of(data), columns=data.manifest.layout["columns"], **flags)[1]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (ROWS, {}),
        (pd.concat([ROWS, NOTE]).drop(columns="Died"), {}),
        (widened(ROWS).to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"), {}),
        (ROWS.to_csv(index=False, date_format="%m/%d/%Y %H:%M"), {}),
        (APART, {"day": "Day"}),
        (widened(ROWS.assign(Charted=MINUTES)).rename(columns={"Charted": "minute"}), {}),
        (ROWS.assign(Charted=MINUTES / 60).rename(columns={"Charted": "t"}), {"time": "t", "time_unit": "hours"}),
    ],
    ids=["ISO", "another variable", "wide", "month-first", "days apart", "the model's columns", "by flags"],
)
def test_the_model_gets_the_same_rows_from_any_layout(trained, tmp_path, content, flags):
    found = handed(trained, tmp_path, content, **flags)
    expected = widened(ROWS.assign(Charted=MINUTES)).sort_values(["Stay", "Charted"])
    assert found["stay"].tolist() == expected["Stay"].tolist()
    np.testing.assert_allclose(found.iloc[:, 1:], expected[["Charted", *grid_of(trained).names]], rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"), [(ROWS.assign(Charted=MINUTES), "not name its unit"), (APART, "may be the time of day")]
)
def test_times_unlike_the_training_tables_are_not_guessed_at(trained, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        handed(trained, tmp_path, content)


def test_the_order_of_dates_is_not_taken_from_the_training_table(trained, tmp_path):
    content = "Stay,Charted,Item,Result\nA,03/04/2024 23:00,HR,80\nA,03/05/2024 01:00,HR,90\n"
    with pytest.raises(InputError, match=r"row 2, column Charted: .* ambiguous date.* --dates month-first"):
        handed(trained, tmp_path, content)
    assert handed(trained, tmp_path, content, dates="month-first")["minute"].tolist() == [0, 120]


@pytest.mark.parametrize(
    "form", [lambda rows: rows, widened, lambda rows: widened(rows).assign(HR=None)], ids=["long", "wide", "emptied"]
)
def test_a_variable_under_another_name_is_refused_until_it_is_ignored(trained, tmp_path, form):
    content = form(pd.concat([ROWS.replace("HR", "Heart Rate"), NOTE.assign(Item="Bed")]))
    with pytest.raises(InputError, match="no value of the model's HR, and has Heart Rate, which") as error:
        handed(trained, tmp_path, content)
    lacks_a_column = "Item" not in content and "HR" not in content
    pasted = shlex.split(str(error.value).splitlines()[-1])
    assert pasted == ["--ignore", "Heart Rate", *["--ignore", "HR"] * lacks_a_column]
    if lacks_a_column:
        with pytest.raises(InputError, match="has no column named HR"):
            handed(trained, tmp_path, content, ignore=["heart rate"])
    assert not (tmp_path / "predicted/latents.csv").exists()
    assert handed(trained, tmp_path, content, ignore=[flag.lower() for flag in pasted[1::2]]).isna().all().tolist() == [
        0,
        0,
        0,
        1,
        0,
    ]


def test_a_table_with_every_name_changed_lists_them(trained, tmp_path):
    with pytest.raises(InputError, match="model's Heart Output, HR, pH, and has HR_1, Heart Output_1, pH_1"):
        handed(trained, tmp_path, ROWS.assign(Item=ROWS["Item"] + "_1"))


def test_a_variable_may_go_unmeasured_but_a_wide_table_must_say_so(trained, tmp_path):
    rows = ROWS[ROWS["Item"] != "pH"]
    expected = handed(trained, tmp_path, rows)
    with pytest.raises(InputError, match=r"no column named pH.* --ignore pH"):
        handed(trained, tmp_path, widened(rows))
    pd.testing.assert_frame_equal(handed(trained, tmp_path, widened(rows), ignore=["pH"]), expected)
    assert handed(trained, tmp_path, ROWS, ignore=["pH", "not here"])["pH"].isna().all()


@pytest.mark.parametrize("others", [{}, {"HR": 80}], ids=["alone", "beside a valid one"])
def test_a_variable_in_another_unit_is_refused_and_not_emptied(tmp_path, monkeypatch, others):
    monkeypatch.setattr(model_input, "CELLS_AT_ONCE", 1)
    rows = pd.DataFrame({"stay": range(12), "minute": 0, **dict.fromkeys(physionet2012.GRID.names), **others})
    rows.assign(Temp=98.6).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match=r"Temp \(°C\)"):
        echoed(tmp_path, tmp_path / "new.csv", physionet2012.GRID, physionet2012.SOURCE)
    assert not (tmp_path / "predicted/latents.csv").exists()


def test_a_publishers_files_get_the_same_check(tmp_path):
    (record := tmp_path / "1.txt").write_text("Time,Parameter,Value\n00:00,Age,54\n00:30,Pulse,150\n00:30,Temp,37\n")
    with pytest.raises(InputError, match=r"HR, .* and has Pulse, which"):
        echoed(tmp_path, record, physionet2012.GRID, physionet2012.SOURCE)
    _, rows = echoed(tmp_path, record, physionet2012.GRID, physionet2012.SOURCE, ignore=["pulse"])
    assert rows.dropna(axis=1).to_dict("list") == {"stay": [1], "minute": [30], "Temp": [37]}


def test_a_long_tables_unit_must_be_the_one_in_training(tmp_path):
    prepared(tmp_path, ROWS.assign(Unit="mmHg"), **LONG)
    data = Shards(tmp_path / "shards")
    assert len(handed(data, tmp_path, ROWS.assign(Unit="mm Hg"))) == len(widened(ROWS))
    with pytest.raises(InputError, match="HR is in kPa here, and in mmHg for the model"):
        handed(data, tmp_path, ROWS.assign(Unit="kPa"))


def test_a_negative_id_stays_as_it_is(trained, tmp_path):
    assert handed(trained, tmp_path, ROWS[ROWS["Stay"] == "S05"].assign(Stay=-132540))["stay"].unique() == [-132540]
