"""A registered ICU model's row uses nothing from after its step."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from medsweep_models.dgpvae import Config, Encoder
from tests import ward

pytestmark = pytest.mark.slow


def outputs(table):
    return table.filter(regex=r"^z\d").to_numpy()


@settings(max_examples=15)
@given(hours=st.integers(2, 40), kept=st.integers(1, 39), seed=st.integers(0, 9))
def test_no_row_moves_when_later_rows_or_other_stays_are_changed_or_cut(any_icu_model, hours, kept, seed):
    kept = min(kept, hours - 1)
    rows, other = (ward.rows(3, hours, seed + shift) for shift in (0, 10))
    rows[ward.NAMES] = rows[ward.NAMES].mask(np.random.default_rng(seed).random((len(rows), 4)) < 0.3)
    early = (rows["stay"] == "S1") & (rows["minute"] < 60 * kept)

    def early_outputs(table):
        return outputs(any_icu_model.predict(table).query(f"stay == 'S1' and minute < {60 * kept}"))

    whole = early_outputs(rows)
    assert len(whole) == kept
    for changed in (pd.concat([rows[early], other[~early]]), rows[early]):
        np.testing.assert_allclose(early_outputs(changed), whole, atol=1e-5)


def test_a_row_follows_its_own_step(any_icu_model):
    rows = ward.rows(1, 20)
    crashed = rows.assign(MAP=rows["MAP"].where(rows["minute"] < 8 * 60, 30))
    moved = np.abs(outputs(any_icu_model.predict(crashed)) - outputs(any_icu_model.predict(rows))).max(1) > 1e-5
    assert moved.argmax() == 8


def test_a_steady_patients_rows_do_not_jump(any_icu_model):
    steady = ward.rows(1, 300).assign(Temp=39.0, MAP=60.0, Creatinine=2.0, Glucose=200.0)
    settled = outputs(any_icu_model.predict(steady))[ward.WINDOW - 1 :]
    np.testing.assert_allclose(settled - settled[0], 0, atol=1e-5)


def test_a_stay_gets_rows_only_up_to_its_last(model):
    rows = ward.rows(1, 3).assign(minute=[30, 90, 168])
    assert model.predict(rows)["minute"].tolist() == [0, 60, 120]
    until_hour_5 = pd.concat([rows, pd.DataFrame({"stay": ["S0"], "minute": [300]})])
    assert model.predict(until_hour_5)["minute"].tolist() == [0, 60, 120, 180, 240]
    assert model.predict(rows[:0]).columns.tolist() == ["stay", "minute", "z0", "z1", "z2", "z3"]


@pytest.mark.parametrize("name", ["dgpvae", "dgpvae without labels"])
def test_the_documented_encoder_gives_the_models_rows(icu_model, name):
    artifacts, rows = icu_model(name) / "artifacts", ward.rows(1, 300)
    encoder = Encoder(Config(**json.loads((artifacts / "config.json").read_text())), variables=4)
    encoder.load_state_dict(safetensors.torch.load_file(artifacts / "weights.safetensors"))
    scaling = json.loads((artifacts / "settings.json").read_text())["scaling"]
    scaled = torch.tensor(((rows[ward.NAMES] - scaling["mean"]) / scaling["std"]).to_numpy(np.float32))
    found = ward.loaded(icu_model(name)).predict(rows)
    np.testing.assert_allclose(outputs(found), encoder(scaled[None])[0].detach(), atol=1e-4)
