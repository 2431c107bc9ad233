"""SDTNet as a user meets it: raw files, `dvc repro`, a sweep under Ray Train, and the segmenter in other hands."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from medsweep.export.loading import load_model
from medsweep_datasets import InputError, Shards
from medsweep_datasets.cardiac.predict import predict
from medsweep_datasets.outputs import writing
from medsweep_models import sdtnet
from medsweep_models.segmentation.scores import ScoredVolume, mean_dice
from tests.journeys.tree import copy_tree
from tests.records import assert_none_sent, unroutable_packets
from tests.standalone import run_standalone

pytestmark = pytest.mark.ray

MODEL = "sdtnet-acdc-simulated-label_fraction-0.5"
SETTINGS = "base_width=4 transformer_width=2 batch_size=2 peak_rate=0.02 label_fraction=0.5 condition_on_pathology=1"
SETTINGS += " ema_decay=0 rotation_degrees=0 lambda1=0.1 lambda2=0 lambda3=0.1 cycle_steps=40 warmup_cycles=2"


@pytest.fixture(scope="module")
def journey(tmp_path_factory, make_home, acdc_raw):
    clone, home = copy_tree(tmp_path_factory.mktemp("clone")), make_home()
    shutil.copytree(acdc_raw, clone / "raw/acdc")
    environment = home.environment

    def run(*command):
        return subprocess.check_output(command, cwd=clone, env=environment, text=True)

    run("git", "init")
    run("dvc", "repro", "acdc", "acdc-folds@fold1")
    packets = unroutable_packets()
    sweep = ["python", "sweeps/sdtnet_acdc.py", "--preset", "quick", "--steps", "120", "--trials", "1", "--name", "s"]
    sweep += [f"--set={setting}" for setting in SETTINGS.split()]
    output = run(*sweep)
    packets_after = unroutable_packets()
    folder = Path(home.client.get_model_version(MODEL, 1).source.removeprefix("file://"))
    model = load_model(folder, ["acdc"])
    return SimpleNamespace(**locals(), status=home.status("s"), data=Shards(clone / "data/acdc"))


def predicted(model, raw, out, **options):
    """So short a training may miss a class. That costs a scan only its indices, and any other error is raised."""
    try:
        with writing(out, "a test") as output:
            predict(model, raw, output, print, **options)
    except InputError as error:
        if "has its masks, but no indices" not in str(error).splitlines()[0]:
            raise


def test_the_sweep_runs_under_ray_train_and_logs_every_term(journey):
    assert "Ray Train group" in journey.output
    (trial,) = journey.status["trials"]
    assert (journey.status["rungs"], trial["config"]["cycle_steps"]) == ([120], 40)
    terms = "dice_loss cross_entropy reconstruction kl z_reconstruction adversarial discriminator temporal"
    shares = [f"active_share_{channel}" for channel in range(trial["config"]["anatomy_channels"])]
    assert {*terms.split(), *shares} <= set(journey.home.client.get_run(trial["run_id"]).data.metrics)
    assert {"slice_dice", "hd95_undefined", "lv_esv_ml_error", "synthesis_dice", "copy_ed_dice"} <= set(
        journey.status["results"]["test"]["winner"]["metrics"]
    )


def test_nothing_tries_to_leave_the_machine(journey):
    assert_none_sent(journey.packets, journey.packets_after)


def test_evaluate_repeats_the_test_score(journey):
    output = journey.run("medsweep", "evaluate", f"models:/{MODEL}@champion", "--data", "acdc")
    assert float(re.search(r"\nmodel +1 +([\d.]+)", output)[1]) == pytest.approx(
        journey.status["winner"]["test"], abs=2e-3
    )


def test_pictures_reach_mlflow_only_when_asked_for(journey):
    artifacts = journey.home.path / "mlflow-artifacts"
    assert not list(artifacts.rglob("*.png"))
    assert not [path for path in artifacts.rglob("*") if path.is_file() and b"patient00" in path.read_bytes()]
    journey.run(*journey.sweep, "--log-examples", "--in-process")
    assert {path.name for path in artifacts.rglob("*.png")} == {"masks.png", "anatomy.png"}


def test_the_segmenter_stands_alone_and_reproduces_its_test_score(journey, tmp_path):
    (name,) = journey.data.manifest.splits["test"]
    files = [journey.clone / f"raw/acdc/training/{name}/{name}_frame0{frame}" for frame in (1, 4)]
    images, truths = ([nibabel.load(f"{file}{kind}.nii.gz") for file in files] for kind in ("", "_gt"))
    np.save(tmp_path / "images.npy", [image.get_fdata(dtype=np.float32) for image in images])
    code = f"""
import mlflow, numpy as np
model = mlflow.pyfunc.load_model({str(journey.folder)!r})
spacing = np.array({json.dumps(list(map(float, images[0].header.get_zooms())))}, np.float32)
np.save("masks.npy", [model.predict({{"image": image, "spacing": spacing}})["mask"] for image in np.load("images.npy")])
"""
    run_standalone(code, journey.folder, tmp_path)
    pairs = zip(np.load(tmp_path / "masks.npy"), truths, strict=True)
    dice = mean_dice([ScoredVolume(mask, truth.get_fdata(), None) for mask, truth in pairs], [1, 2, 3])
    assert dice == pytest.approx(journey.status["winner"]["test"], abs=1e-3)
    config = sdtnet.Config(**journey.status["winner"]["config"])
    untrained = sdtnet.RECIPE.build(config, journey.data, 0, torch.device("cpu")).score("test").metrics["dice"]
    assert dice > untrained + 0.15


def test_masks_are_the_same_at_any_batch_size(journey, acdc_raw, monkeypatch):
    cine = nibabel.load(next(acdc_raw.rglob("*_4d.nii.gz"))).get_fdata(dtype=np.float32)
    scan = {"image": cine.reshape(*cine.shape[:2], -1), "spacing": np.array([1.6, 1.6, 10])}
    masks = []
    for batch_size in (1, 5, 64):
        monkeypatch.setitem(type(journey.model.wrapper).predict.__globals__, "PIXELS_AT_ONCE", batch_size * 128**2)
        masks.append(journey.model.predict(scan)["mask"])
    assert masks[0].any()
    assert all(np.array_equal(mask, masks[0]) for mask in masks)


def test_predict_writes_masks_indices_and_syntheses_for_a_folder(journey, tmp_path):
    raw = journey.clone / "raw/acdc/training"
    command = ["medsweep", "predict", f"models:/{MODEL}@champion", raw, "--out", tmp_path, "--synthesise"]
    finished = subprocess.run(command, env=journey.environment, capture_output=True, text=True, check=False)
    indices = pd.read_csv(tmp_path / "indices.csv", index_col="case")
    withheld = indices.index[indices["lv_edv_ml"].isna()].tolist()  # so short a training may miss a class
    assert re.findall(r"(\S+) has its masks, but no indices", finished.stderr) == withheld
    assert finished.returncode == 2 * bool(withheld)
    assert list(indices.index) == [f"patient00{number}/patient00{number}" for number in (1, 2, 3)]

    cine = nibabel.load(tmp_path / "patient001/patient001_4d_mask.nii.gz")
    masks, millilitres = np.asarray(cine.dataobj), np.prod(cine.header.get_zooms()[:3]) / 1000
    assert cine.header.get_zooms() == nibabel.load(raw / "patient001/patient001_4d.nii.gz").header.get_zooms()
    edv, esv, wall = (millilitres * (masks[..., frame] == label).sum() for frame, label in ((0, 3), (3, 3), (0, 2)))
    found = indices.iloc[0][["lv_edv_ml", "lv_esv_ml", "myo_mass_g"]]
    expected = [np.nan] * 3 if indices.index[0] in withheld else [edv, esv, 1.05 * wall]
    volumes = pd.read_csv(tmp_path / "volumes.csv", index_col="scan").loc["patient001/patient001_4d"]
    assert volumes["lv_ml"].iloc[[0, 3]].tolist() == pytest.approx([edv, esv], abs=0.01)
    assert found.tolist() == pytest.approx(expected, abs=0.01, nan_ok=True)
    (synthesis,), (gif,) = (list(tmp_path.glob(f"patient001/*_synthesis.{kind}")) for kind in ("nii.gz", "gif"))
    assert nibabel.load(synthesis).shape == (*cine.shape[:3], 10)
    with Image.open(gif) as picture:
        assert picture.size == (2 * cine.shape[0], cine.shape[1])


def test_synthesis_from_one_file_asks_for_the_pathology_that_the_model_needs(journey, acdc_raw, tmp_path):
    lone = shutil.copy(next(acdc_raw.rglob("*_frame01.nii.gz")), tmp_path / "scan.nii.gz")
    with pytest.raises(InputError, match="needs a pathology that is one of NOR"):
        predicted(journey.model, lone, tmp_path / "out", synthesise=True)
    predicted(journey.model, lone, tmp_path / "out", synthesise=True, pathology="hcm")
    assert (tmp_path / "out/scan_synthesis.gif").exists()
    assert pd.read_csv(tmp_path / "out/indices.csv")["lv_ef_pct"].isna().all()


def test_a_real_oblique_cine_keeps_its_grid_and_header(journey, real_data, tmp_path):
    path = real_data("sunnybrook") / "SCD0000301_4d.nii"
    predicted(journey.model, path, tmp_path)
    cine, mask = nibabel.load(path), nibabel.load(tmp_path / "SCD0000301_4d_mask.nii.gz")
    assert np.abs(nibabel.affines.obliquity(cine.affine)).max() > 0.1
    assert (mask.shape, mask.header.get_zooms()) == (cine.shape, cine.header.get_zooms())
    np.testing.assert_array_equal([mask.get_sform(), mask.get_qform()], [cine.get_sform(), cine.get_qform()])
    frame = {"image": cine.get_fdata()[..., 7], "spacing": np.array(cine.header.get_zooms()[:3])}
    np.testing.assert_array_equal(mask.dataobj[..., 7], journey.model.predict(frame)["mask"])
