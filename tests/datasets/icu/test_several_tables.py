"""Tables of measurements, of static inputs and of outcomes together."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.static import static_inputs_of
from medsweep_datasets.icu.stays import grid_of, load_stays, to_raw_units
from medsweep_datasets.icu.table.prepare import prepare
from tests.hospital import COLUMNS, NAMES, hospital, prepared
from tests.own_table import echoed, saved

DATES = ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%d-%b-%Y %H:%M"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    prepared(folder := tmp_path_factory.mktemp("clean"), hospital())
    return Shards(folder / "shards")


def test_stays_start_at_admission_and_keep_their_static_inputs_and_labels(clean):
    tables, stays, inputs = hospital(), load_stays(clean, "test"), static_inputs_of(clean.manifest)
    assert grid_of(clean).names == ["HR", "pH", "Platelets", "Temp"]
    assert [name for one in inputs for name in one.columns] == ["age", "sex=female", "sex=male", "weight"]
    by_patient = tables.static.merge(tables.outcomes).set_index("mrn")
    train, test = (by_patient.loc[clean.manifest.splits[split]] for split in ("train", "test"))
    scaled = ((test[name] - train[name].mean()) / train[name].std(ddof=0) for name in ("age", "weight"))
    expected = [next(scaled), test["sex"] == "Female", test["sex"] == "Male", next(scaled).fillna(0)]
    np.testing.assert_allclose(stays.static, np.column_stack(expected), atol=1e-5)
    assert stays.labels.tolist() == stays.died.tolist() == test["sepsis"].tolist()

    means = tables.vitals.groupby(["stay", tables.minutes // 60])["HR"].mean()
    assert not stays.observed[stays.starts].any()
    np.testing.assert_allclose(to_raw_units(clean, stays.values)[stays.observed[:, 0], 0], means[test["stay"]], 1e-5)
    assert "sepsis (yes or no) is predicted from a stay's first 4 hours" in clean.manifest.notes[-1]


def write(draw, path, table):
    table = table.sample(frac=1, random_state=draw(st.integers(0, 99)))[draw(st.permutations([*table]))]
    table = table.rename(columns=draw(st.sampled_from([str, str.upper, str.title])))
    if suffix := draw(st.sampled_from(["", "", "", "", ".parquet", ".xlsx"])):
        return saved(path.with_suffix(suffix), table)
    mark, grouping = draw(st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")]))
    text = table.to_csv(
        index=False,
        sep=draw(st.sampled_from(",;\t|")),
        float_format=lambda value: f"{value:_}".replace(".", mark).replace("_", grouping),
        date_format=draw(st.sampled_from(DATES)),
        na_rep=draw(st.sampled_from(["", "NA", "null"])),
    )
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\n\n"])))
    return saved(path.with_suffix(".csv"), draw(st.sampled_from(["", "\ufeff", "Ward 3\n\n"])) + text)


@pytest.mark.slow
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.data())
def test_one_cohort_in_any_layout_has_one_digest(clean, tmp_path_factory, data):
    draw, tables, folder = data.draw, hospital(), tmp_path_factory.mktemp("layout")
    rows = pd.concat([tables.vitals.melt(["stay", "charted"], var_name="item", value_name="result"), tables.labs])
    shares = rows["item"].map({name: draw(st.integers(0, 1)) for name in sorted(set(rows["item"]))})
    shares += 2 * (rows["stay"] % draw(st.integers(1, 2)))
    options, files = {**COLUMNS, "variable": None, "value": None}, []
    for number, part in rows.groupby(shares.to_numpy()):
        if draw(st.booleans()):
            options = dict(COLUMNS)
        else:
            part = part.pivot(index=["stay", "charted"], columns="item", values="result").reset_index()
        files.append(write(draw, folder / f"raw/part{number}", part))
    others = {"static": tables.static, "outcomes": tables.outcomes}
    if draw(st.booleans()):
        others, options["label"] = {"static": tables.static.merge(tables.outcomes)}, "sepsis"
    options |= {name: [write(draw, folder / "raw" / name, table)] for name, table in others.items()}
    first, *more = draw(st.sampled_from([files, files[::-1], [folder / "raw"]]))
    assert prepare(first, folder / "shards", more_files=more, **options).digest == clean.manifest.digest


def test_archives_sheets_and_other_column_names_give_the_same_shards(clean, tmp_path):
    tables, raw = hospital(), tmp_path / "raw"
    others = {name: [saved(tmp_path / f"{name}.csv", getattr(tables, name))] for name in ("static", "outcomes")}
    for name in ("vitals", "labs"):
        saved(raw / f"{name}.csv", getattr(tables, name))
    saved(raw / "readme.txt", "Exported in May.\n")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        tables.vitals.to_excel(book, sheet_name="Vitals", index=False, startrow=2)
        tables.labs.rename(columns={"charted": "drawn", "stay": "visit"}).to_excel(book, sheet_name="Labs", index=False)
    saved(raw / "labs.csv", tables.labs.assign(stay=tables.labs["stay"].map("{:,}".format)))
    names = {**COLUMNS, "time": ["charted", "drawn"], "stay": ["stay", "visit"]}
    for path in ("book.xlsx", *(shutil.make_archive(raw, kind, tmp_path, "raw") for kind in ("zip", "gztar"))):
        assert prepare(tmp_path / path, tmp_path / "shards", **names, **others).digest == clean.manifest.digest
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    with pytest.raises(InputError, match=r"empty\.zip holds no table"):
        prepare(tmp_path / "empty.zip", tmp_path / "shards", **COLUMNS)


def changed(name, **columns):
    tables = hospital()
    setattr(tables, name, getattr(tables, name).assign(**columns))
    return tables


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (hospital(), {"patient": None}, "mrn looks like an id.*\n.*\n  --patient mrn$"),
        (changed("static", los=lambda t: t["age"] / 9), {}, "los is named like something that is known only later"),
        (changed("static", flag=np.where(hospital().outcomes["sepsis"], "y", "n")), {}, "flag gives the label away"),
        (changed("static", hadm_id=lambda t: t["stay"] + 9), {}, "--ignore hadm_id$"),
        (changed("static", age=lambda t: t["age"].astype(object).mask(t.index == 3, "old")), {}, "row 5, column age"),
        (changed("static", age=lambda t: t["age"].mask(t.index == 3, 999)), {}, "give --missing 999"),
        (changed("static", icu_intime=lambda t: t["admitted"]), {}, "dates in admitted, icu_intime. .* --admission"),
        (changed("static", stay=lambda t: t["stay"].clip(5001)), {}, "row 3, .* differs from an earlier row"),
        (changed("static", stay=lambda t: t["stay"].map("{:06}".format)), {}, "static.csv, row 2, only in leading"),
        (changed("labs", stay=lambda t: t["stay"] + 900), {}, "No stay of .*labs.csv is in a table of --static"),
        (changed("static", stay=lambda t: t["stay"] + 900), {}, "measurements of stays with no admission time"),
        (changed("outcomes", stay=lambda t: t["stay"] + 900), {}, "No stay with a measurement has a label"),
        (changed("outcomes", died=0), {}, "columns stay, sepsis, died. Name the outcome with --label"),
        (changed("labs", charted=lambda t: t["charted"].dt.tz_localize("UTC")), {}, "labs.csv have a zone.* --timez"),
        (changed("vitals", charted=60), {"ignore": ["admitted"], "time_unit": "minutes"}, "has dates, and .* since"),
        (hospital(), {"outcomes": None}, "outcomes.csv has no column named charted.* --static or --outcomes"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_tables_that_do_not_fit_together_are_refused(tmp_path, tables, options, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, tables, **options)


def test_a_rare_category_is_not_stored_and_a_doubted_input_can_be_kept(tmp_path):
    tables = changed("static", sex=lambda t: t["sex"].mask(t.index < 2, "Intersex"), prior_los=lambda t: t["age"] % 7)
    manifest = prepared(tmp_path, tables, inputs=["prior_los"])
    assert [one.name for one in static_inputs_of(manifest)] == ["age", "prior_los", "sex", "weight"]
    assert "intersex" not in manifest.to_json().lower()


def test_predict_takes_the_same_files_and_needs_the_admission_times(clean, tmp_path):
    prepared(tmp_path, tables := hospital())
    raw, columns = tmp_path / "raw", clean.manifest.layout["columns"]
    files = {name: [raw / f"{name}.csv"] for name in ("static", "outcomes")}
    _, rows = echoed(tmp_path, raw, grid_of(clean), columns=columns, **files)
    assert rows["minute"].tolist() == tables.minutes.tolist() and rows["HR"].tolist() == tables.vitals["HR"].tolist()
    with pytest.raises(InputError, match="Stays start at admitted, so give the table that has it as --static"):
        echoed(tmp_path, raw / "vitals.csv", grid_of(clean), columns=columns, more_files=[raw / "labs.csv"])


def test_tables_that_share_a_file_name_or_a_workbook_are_each_read(clean, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as sheets:
        for name in NAMES:
            getattr(hospital(), name).to_excel(sheets, sheet_name=name.title(), index=False)
            for half in (0, 1):
                saved(tmp_path / name / f"part-{half}.parquet", getattr(hospital(), name)[half::2])
    for within, raw, more in ((book, book, []), (tmp_path, tmp_path / "vitals", [tmp_path / "labs"])):
        roles = {"static": [within / "static"], "outcomes": [within / "outcomes"], "more_files": more}
        assert prepare(raw, tmp_path / "shards", **roles, **COLUMNS).digest == clean.manifest.digest


def test_a_table_of_patients_gives_its_inputs_to_all_their_stays(tmp_path):
    tables = hospital()
    tables.static["age"] = 30 + tables.static.index // 2
    digest = prepared(tmp_path, tables).digest
    patients = saved(tmp_path / "patients.csv", tables.static[["mrn", "age"]].drop_duplicates())
    del tables.static["age"]
    static = [patients, tmp_path / "raw/static.csv"]
    columns = (manifest := prepared(tmp_path, tables, static=static)).layout["columns"]
    assert manifest.digest == digest
    flags = {"static": static, "outcomes": [tmp_path / "raw/outcomes.csv"], "label": "sepsis", "patient": "mrn"}
    rows = echoed(tmp_path, tmp_path / "raw", grid_of(Shards(tmp_path / "shards")), columns=columns, **flags)[1]
    assert rows["stay"].nunique() == 60


def test_codes_become_categories_and_a_capped_age_its_limit(tmp_path):
    tables = hospital()
    tables.static = tables.static.assign(asa=np.tile(["1", "2", "1", "2", "3E"], 12), age=["90+", "70"] * 30)
    with pytest.raises(InputError, match="If the column holds codes, give --category asa"):
        prepared(tmp_path, tables)
    age, asa, *_ = prepared(tmp_path, tables, categories=["asa"]).settings["static"]
    assert (age["mean"], asa["categories"]) == (80, ["1", "2"])


def test_exact_exponents_full_width_digits_and_the_dates_of_sas_in_october_are_read(tmp_path):
    tables = hospital()
    for table, column in ((tables.static, "admitted"), (tables.vitals, "charted"), (tables.labs, "charted")):
        table[column] += pd.Timedelta(days=270)
    digest = prepared(tmp_path, tables).digest
    tables.vitals["charted"] = tables.vitals["charted"].dt.strftime("%d%b%y:%H:%M:%S").str.upper()
    tables.vitals["stay"] = tables.vitals["stay"].astype(str).replace({"5000": "5e+03", "5001": "5.0010E+03"})
    tables.static["age"] = tables.static["age"].astype(str).str.replace("5", "\N{FULLWIDTH DIGIT FIVE}")
    assert prepared(tmp_path, tables).digest == digest
