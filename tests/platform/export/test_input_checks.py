"""What a registered model refuses, through MLflow, and that it quotes no patient in doing so."""

import json
import traceback
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server

from medsweep.export.input_form import in_input_form
from medsweep.export.loading import load_model
from medsweep_datasets.icu import physionet2012
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.icu.unit_check import UnitCheck
from medsweep_models import sdtnet
from medsweep_models.icu.usual import usual_limits
from tests import ward
from tests.models.own import networks, own_wrapper

SECRET = "7000035"


def fahrenheit(rows):
    return rows.assign(Temp=rows["Temp"] * 1.8 + 32)


def refusal(call, *arguments):
    """All that a log would get of it."""
    with pytest.raises(Exception) as caught:
        call(*arguments)
    served = getattr(caught.value, "serialize_as_json", str)()
    return "".join(traceback.format_exception(caught.value)) + served


def serve(model, body, content_type="application/json"):
    answer = scoring_server.invocations(body, content_type, model, model.metadata.get_input_schema())
    return json.loads(answer.response)["predictions"]


@pytest.mark.parametrize(
    ("stays", "change", "message"),
    [
        (1, fahrenheit, r"most of Temp \(°C\) is outside 20 to 45\. "),
        (10, lambda rows: rows.assign(MAP=0), r"most of MAP \(mmHg\) is outside 5 to 300"),
        (10, lambda rows: rows.assign(Creatinine=88.4 * rows["Creatinine"]), "on: Creatinine is far above"),
        (10, lambda rows: rows.assign(Glucose=rows["Glucose"] / 18), "on: Glucose is far below"),
        (10, lambda rows: rows.assign(MAP=rows["MAP"] / 7.5), r"on: MAP \(mmHg\) is far below"),
    ],
)
def test_other_units_are_refused(model, stays, change, message):
    with pytest.raises(ValueError, match=message):
        model.predict(change(ward.rows(stays, seed=1)))


@pytest.mark.parametrize(
    ("stays", "hours", "change"),
    [
        (1, 1, fahrenheit),  # one slip
        (1, 12, lambda rows: rows.assign(MAP=0)),  # a detached line
        (1, 12, lambda rows: rows.assign(Temp=[36.8, *[3.7] * 11])),  # one slip, carried forward
        (1, 12, lambda rows: rows.assign(Creatinine=25, Glucose=1500, MAP=25)),
        (30, 12, lambda rows: rows.assign(Creatinine=rows["Creatinine"].mask(rows["stay"] == "S0", 1000))),
        (30, 12, lambda rows: rows.assign(Creatinine=3 * rows["Creatinine"], Temp=34, MAP=55)),  # a sicker unit
    ],
)
def test_slips_and_sick_patients_are_not_refused(model, stays, hours, change):
    assert len(model.predict(change(ward.rows(stays, hours, seed=1)))) == stays * hours


def test_a_cohort_at_zero_is_not_refused_where_training_patients_have_zeros(tmp_path):
    rows = ward.rows(60)
    rows.loc[::12, "Glucose"] = 0  # as if it were urine
    data = ward.shards(tmp_path, rows, {})
    check = UnitCheck(grid_of(data), usual_limits(data))
    for _, stay in ward.rows(10).assign(Glucose=0, Creatinine=0).groupby("stay"):
        check.add(stay[ward.NAMES].to_numpy())
    with pytest.raises(ValueError, match=r"on: Creatinine is far below [^;]*$"):
        check.verify()


def test_real_stays_are_not_refused_one_by_one(real_data):
    for stay in islice(physionet2012.read_stays(real_data("challenge-2012"), Counter()), 300):
        check = UnitCheck(physionet2012.GRID, None)
        check.add(stay.values)
        check.verify()


def test_one_row_with_several_variables_in_other_units_is_refused():
    grid, check = physionet2012.GRID, UnitCheck(physionet2012.GRID, None)
    check.add(pd.DataFrame([{"Temp": 98.6, "FiO2": 40, "Creatinine": 88}]).reindex(columns=grid.names).to_numpy())
    with pytest.raises(ValueError, match=r"Creatinine \(mg/dL\).* FiO2 \(fraction\).* Temp \(°C\)"):
        check.verify()


def test_an_empty_variable_is_refused_only_beside_an_unknown_column(model):
    rows = ward.rows(2)
    with pytest.raises(ValueError, match=r"nothing in MAP, .*drop\(columns=\['Mean BP'\]\)"):
        model.predict(rows.rename(columns={"MAP": "Mean BP"}).assign(MAP=np.nan))
    assert len(model.predict(rows.assign(MAP=np.nan))) == len(rows)
    pd.testing.assert_frame_equal(model.predict(rows.assign(bed=7).iloc[:, ::-1]), model.predict(rows))


def test_the_card_lists_units_and_ranges_and_says_what_a_minute_means(icu_model):
    card = (icu_model("dgpvae") / "MODEL_CARD.md").read_text()
    assert "| Temp | °C | from 20 to 45 |" in card
    assert "A row uses what was measured up to and including `minute` + 60" in card


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda rows: rows.drop(columns="MAP"), "has no column MAP."),
        (lambda rows: rows.set_axis(rows.iloc[0], axis=1), "has no column stay, minute, Temp"),
        (lambda rows: rows.to_numpy(), "has no column stay"),
        (lambda rows: {**rows.to_dict("list"), "MAP": [80]}, "columns of one length"),
        (lambda rows: rows.to_csv(), "must be a DataFrame"),
        (lambda rows: rows.assign(MAP=f"see {SECRET}"), "Column MAP must hold plain numbers, and row 1"),
        (lambda rows: pd.concat([rows, rows["MAP"]], axis=1), "more than one column MAP"),
    ],
)
def test_a_refusal_names_the_fault_and_no_patient(model, mistake, message):
    text = refusal(model.predict, mistake(ward.rows(1).assign(stay=SECRET)))
    assert message in text and SECRET not in text


def test_a_server_takes_json_and_csv_and_quotes_no_patient(model):
    rows = ward.rows(1).assign(stay=f"P{SECRET}")
    for body in ({"dataframe_split": rows.to_dict("split")}, {"inputs": rows.to_dict("list")}):
        np.testing.assert_allclose(pd.DataFrame(serve(model, json.dumps(body)))["z0"], model.predict(rows)["z0"])
    unmeasured = rows.assign(Temp=np.nan)
    for body in (unmeasured.to_csv(index=False), unmeasured.to_csv()):
        served = pd.DataFrame(serve(model, body, "text/csv"))
        np.testing.assert_allclose(served["z0"], model.predict(unmeasured)["z0"], atol=1e-6)
    text = refusal(serve, model, json.dumps({"dataframe_split": rows.drop(columns="MAP").to_dict("split")}))
    assert "has no column MAP." in text and SECRET not in text


def test_a_model_of_arrays_serves_json_and_csv_and_quotes_no_value(icu_data, tmp_path):
    model = ward.loaded(ward.exported(networks.RECIPE, networks.Config(), icu_data, tmp_path))
    inputs = np.ones((2, 17), np.float32)
    assert serve(model, json.dumps({"inputs": inputs.tolist()})) == pytest.approx(model.predict(inputs))
    assert serve(model, pd.DataFrame(inputs).to_csv(), "text/csv") == pytest.approx(model.predict(inputs))
    text = refusal(model.predict, np.full((1, 3), int(SECRET)))
    assert "float32 array of shape (any, 17), and not int64 of shape (1, 3)" in text and SECRET not in text


@pytest.mark.slow
def test_a_segmenter_takes_what_nibabel_gives_and_quotes_no_voxel(scans_data, tmp_path):
    config = sdtnet.UNET_RECIPE.config(base_width=2, batch_size=2, cycle_steps=4)
    model = ward.loaded(ward.exported(sdtnet.UNET_RECIPE, config, scans_data, tmp_path))
    image = np.full((12, 10, 2), float(SECRET))
    assert model.predict({"image": image, "spacing": (1.5, 1.5, 8.0)})["mask"].shape == image.shape
    text = refusal(model.predict, {"image": image})
    assert "it lacks spacing" in text and "7.000035" not in text and SECRET not in text


def test_arrays_are_cast_only_where_they_keep_their_meaning():
    frames = {"array": {"dtype": "uint8", "shape": [-1]}}
    assert in_input_form([0, 255], frames).dtype == np.uint8
    for wrong in ([0, 256], [0.0, 1.0], [[0], [0, 1]], [SECRET]):
        with pytest.raises(ValueError, match="must be a uint8 array"):
            in_input_form(wrong, frames)
    scan = {
        "arrays": {"image": {"dtype": "float32", "shape": [-1, -1]}, "spacing": {"dtype": "float32", "shape": [-1]}}
    }
    assert in_input_form({"image": np.eye(2, dtype=np.int16), "spacing": (1.5, 2)}, scan)["image"].dtype == np.float32
    with pytest.raises(ValueError, match="it lacks spacing"):
        in_input_form({"image": np.eye(2)}, scan)


def test_a_users_wrapper_gets_its_examples_columns_in_order(icu_data, tmp_path):
    columns = [f"x{number}" for number in range(17)]

    def inference(trial):
        plain = networks.RECIPE.inference(trial)
        return replace(
            plain,
            wrapper=own_wrapper.OfTables,
            input_example=pd.DataFrame(plain.network_input, columns=columns),
            rescore=lambda predict: plain.rescore(lambda rows: predict(pd.DataFrame(rows, columns=columns))),
        )

    folder = ward.exported(replace(networks.RECIPE, inference=inference), networks.Config(), icu_data, tmp_path)
    model, rows = ward.loaded(folder), pd.DataFrame(np.arange(34.0).reshape(2, 17), columns=columns)
    np.testing.assert_array_equal(model.predict(rows.assign(bed=3).iloc[:, ::-1]), model.predict(rows))
    assert load_model(folder, ["hirid"]).kind == "arrays"
