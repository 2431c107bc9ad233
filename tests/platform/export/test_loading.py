import json
from pathlib import Path
from shutil import copytree

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from medsweep.export.loading import load_model
from medsweep_datasets import InputError
from medsweep_datasets.icu.preprocessing import Variable
from medsweep_models.dgpvae import Config, Encoder
from sweeps import own_model
from tests import ward

RELEASED = Path(__file__).parents[2] / "formats/version_1"


@pytest.fixture
def released(tmp_path):
    return copytree(RELEASED / "storage/sweeps/kept/models/t0000-seed0", tmp_path / "model")


def test_a_model_of_format_1_has_todays_form(released):
    model = load_model(released, ["table"])
    assert (model.kind, model.sweep, model.can_decode, model.can_synthesise) == ("icu-series", None, False, False)
    expected = {"window": 12, "probe_steps": None, "stage": None, "scored_output": None, "is_causal": False}
    assert model.settings.items() >= expected.items()


def test_other_folders_and_other_tools_models_are_refused(released, tmp_path):
    with pytest.raises(InputError, match="is not a model's folder"):
        load_model(tmp_path, ["table"])
    with pytest.raises(InputError, match="was not trained on hirid"):
        load_model(released, ["hirid"])


def test_its_sweeps_storage_gives_it_its_horizon(released, monkeypatch):
    monkeypatch.setenv("MEDSWEEP_STORAGE", str(RELEASED / "storage"))
    assert load_model(released, ["table"]).settings["probe_steps"] == 6  # half of the table's median stay


def test_the_documented_encoder_gives_a_released_models_outputs(released):
    model, artifacts = load_model(released, ["table"]), released / "artifacts"
    encoder = Encoder(Config(**json.loads((artifacts / "config.json").read_text())), variables=3)
    encoder.load_state_dict(safetensors.torch.load_file(artifacts / "weights.safetensors"))
    scaled, scaling = np.random.default_rng(0).normal(size=(24, 3)), model.settings["scaling"]
    rows = pd.DataFrame(scaled * scaling["std"] + scaling["mean"], columns=["Heart Output", "HR", "pH"])
    found = model.predict(rows.assign(stay=1, minute=60 * np.arange(24)))
    expected = encoder(torch.tensor(scaled).float().view(2, 12, 3)).flatten(0, 1).detach()  # window by window
    np.testing.assert_allclose(found.iloc[:, 2:], expected, atol=1e-4)


def test_a_new_models_folder_says_what_it_is(icu_model):
    model = load_model(icu_model("the own-model example"), ["physionet2012"])
    assert (model.kind, model.sweep, model.data_name) == ("icu-series", "ward-sweep", "physionet2012")
    expected = {"probe_steps": 6, "stage": None, "scored_output": {"column": "z0", "step": 5}, "is_causal": True}
    assert model.settings.items() >= expected.items()


def test_a_model_without_labels_decodes_any_number_of_steps(icu_model):
    model = load_model(icu_model("dgpvae without labels"), ["physionet2012"])
    latents = np.random.default_rng(0).normal(size=(2, 7, 4)).astype(np.float32)
    assert model.can_decode and model.decode(latents).shape == (2, 7, 4)
    np.testing.assert_allclose(model.decode(latents)[1, 3:], model.decode(latents[1:, 3:])[0], atol=1e-6)


@pytest.mark.parametrize("released_shards", [False, True])
def test_no_number_in_a_model_comes_from_a_few_patients(tmp_path, monkeypatch, released_shards):
    """Each of four patients has the variable in three stays."""
    rows, stays = ward.rows(300), range(300)
    rows["Viral load"] = np.where(rows["stay"].isin([f"S{stay}" for stay in range(12)]), 48213.0, np.nan)
    died, patients = {f"S{n}": n % 2 == 0 for n in stays}, {f"S{n}": f"P{n // 3}" for n in stays}
    with monkeypatch.context() as patch:
        if released_shards:  # which scaled every variable, and listed no lengths
            patch.setattr("medsweep_datasets.icu.scaling.FEWEST_PATIENTS", 1)
        data = ward.shards(tmp_path, rows, died, patients, (*ward.VARIABLES, Variable("Viral load", "")))
    if released_shards:
        data.manifest.stay_lengths.clear()
        assert data.manifest.scaling["mean"][-1] == 48213
    folder = ward.exported(own_model.RECIPE, own_model.Config(), data, tmp_path)
    texts = [file.read_text() for file in folder.rglob("*") if file.suffix in (".json", ".md", ".py")]
    assert not [text for text in texts if "48213" in text]
    usual = load_model(folder, ["physionet2012"]).settings["usual"]
    assert (usual["low"][-1], usual["high"][-1]) == (None, None)
