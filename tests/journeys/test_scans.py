"""A user's own scans, from nnU-Net's layout to masks under their own labels."""

import re

import nibabel
import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import Shards
from tests import own_scans
from tests.test_layout import ROOT

SMALL = ["base_width=4", "batch_size=2", "peak_rate=0.03", "lambda2=0", "lambda0=10", "ema_decay=0"]
MODEL = "models:/sdtnet-discs@champion"


def test_from_a_folder_to_masks(tmp_path, make_home):
    raw = own_scans.write(tmp_path / "raw", "imagesTr/case_{}_0000.nii.gz", "labelsTr/case_{}.nii.gz")
    (raw / "dataset.json").write_text('{"labels": {"background": 0, "disc": 7, "square": 300}}')
    home = make_home()
    home.run("medsweep", "prepare", "scans", raw, "--name", "discs", "--out", tmp_path / "shards")
    budget = ["--preset=quick", "--trials=1", "--steps=40", "--confirm=0", "--name=own", "--in-process"]
    budget += [f"--set={setting}" for setting in SMALL]
    home.run("python", ROOT / "sweeps/sdtnet_acdc.py", "--data", tmp_path / "shards", *budget, "--log-examples")
    tested = home.status("own")["winner"]["test"]
    assert tested > 0.3
    assert "7 `disc`, 300 `square`" in home.client.get_model_version("sdtnet-discs", 1).description

    home.run("medsweep", "predict", MODEL, raw, "--out", tmp_path / "out")
    (patient,) = Shards(tmp_path / "shards").manifest.splits["test"]
    mask = nibabel.load(tmp_path / f"out/imagesTr/{patient}_0000_mask.nii.gz").get_fdata()
    _, truth = own_scans.scan(int(patient[-3:]))
    dice = [2 * ((mask == n) & (truth == n)).sum() / ((mask == n).sum() + (truth == n).sum()) for n in (7, 300)]
    assert np.mean(dice) == pytest.approx(tested, abs=1e-3)
    volumes = pd.read_csv(tmp_path / "out/volumes.csv", index_col="scan")
    assert len(volumes) == 9
    assert volumes.loc[f"imagesTr/{patient}_0000", "disc_ml"] == pytest.approx((mask == 7).sum() * 0.75e-3, abs=1e-3)

    scores = home.run("medsweep", "evaluate", MODEL, "--data", tmp_path / "shards")
    assert "dice_square" in scores
    assert float(re.search(r"\nmodel +1 +([\d.]+)", scores)[1]) == pytest.approx(tested, abs=2e-3)


def test_a_real_hippocampus_keeps_its_size_and_gets_one_mask_however_it_is_stored(tmp_path, make_home, real_data):
    raw, home = real_data("hippocampus"), make_home()
    said = home.run("medsweep", "prepare", "scans", raw, "--out", tmp_path / "shards")
    assert "as 64 pixels of 1 mm" in said
    budget = ["--preset=quick", "--steps=200", "--set=base_width=8", "--set=peak_rate=0.01", "--in-process"]
    home.run("python", ROOT / "sweeps/unet_acdc.py", "--data", tmp_path / "shards", *budget, "--name=own")
    assert home.status("own")["winner"]["test"] > 0.4

    image, turn = nibabel.load(min((raw / "imagesTr").glob("h*"))), np.array([[2, -1], [0, 1], [1, -1]])
    (tmp_path / "new").mkdir()
    image.to_filename(tmp_path / "new/plain.nii")
    image.as_reoriented(turn).to_filename(tmp_path / "new/turned.nii")
    home.run("medsweep", "predict", "own", tmp_path / "new", "--out", tmp_path / "out")
    plain, turned = (nibabel.load(tmp_path / f"out/{name}_mask.nii.gz") for name in ("plain", "turned"))
    assert np.unique(plain.dataobj).tolist() == [0, 1, 2]
    np.testing.assert_array_equal(plain.as_reoriented(turn).dataobj, turned.dataobj)
