"""Bad input gets status 2 and a clear message, and leaves no sweep behind."""

import shutil

import pandas as pd
import pytest
import torch

from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from sweeps import sdtnet_acdc
from sweeps.dgpvae_hirid import sweep


@pytest.fixture
def refusal(command, home, hirid_folder):
    def refuse(*flags, data=hirid_folder):
        finished = command(sweep.main, home.path / "dgpvae_hirid.py", "--data", data, *flags)
        assert finished.status == 2, finished.output
        assert not list(home.path.glob("storage/sweeps/*/journal"))
        return finished.output

    return refuse


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "betta=1"], "Unknown setting 'betta'. Did you mean beta?"),
        (["--set", "beta=-1"], "beta must be zero or more"),
        (["--set", "beta=high"], "--set beta=high: Input should be a valid number"),
        (["--set", "kernel=matern"], "'cauchy', 'rbf'"),
        (["--set", "length_scales=5,4,3,2,1", "--set", "latent_dim=4"], "5 length_scales for latent_dim=4"),
        (["--objective", "loss"], "A loss is never an objective"),
        (["--workers", "3"], "--workers 3 must divide the batch of 64"),
        (["--workers", "2", "--pack", "2"], "Give one"),
        (["--preset", "huge"], "This sweep has: quick, full"),
        (["--name", "../up"], "cannot name a sweep"),
        (["--set", "beta=tune.uniform(-2, -1)"], "It was drawn with beta=-1."),
        (["--set", "beta=tune.choice([1, 'high'])"], "beta: Input should be a valid number"),
        (["--set", "beta=tune.choice([open('x')])"], "is not a domain: it may call only tune.choice"),
        (["--set", "beta=1", "latent_dim=4"], "'latent_dim=4' belongs to no flag"),
        (["--require", "auroc"], "Quote it"),
        (["--warm-start", "gone"], "There is no sweep named gone"),
        (["--folds", "1"], "from 2 to 20"),
        (["--folds", "3", "--confirm", "0"], "--confirm cannot be 0"),
        (["--trial", "t0000"], "There is no sweep named"),
    ],
)
def test_bad_flags(refusal, flags, message):
    assert message in refusal(*flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workers", "8"], "leave each worker at least 2. Use 1, 2, 4"),
        (["--set", "cycle_steps=1000"], "divides the first rung, 3800 steps"),
        (["--set", "label_fraction=6"], "at most 1, as 0.06 is"),
    ],
)
def test_bad_flags_for_sdtnet(command, acdc_folder, flags, message):
    finished = command(sdtnet_acdc.sweep.main, "sdtnet_acdc.py", "--data", acdc_folder, *flags)
    assert (finished.status, message in finished.output) == (2, True), finished.output


def test_steps_are_rounded_up_to_whole_cycles(command, acdc_folder):
    flags = ["--data", acdc_folder, "--steps", 119, "--set", "base_width=2", "--dry-run"]
    assert "confirming trials of 126 steps" in command(sdtnet_acdc.sweep.main, "sdtnet_acdc.py", *flags).output


def test_the_other_models_data(refusal, acdc_folder):
    assert "This model trains on ICU time series, and acdc-simulated holds cardiac-mri" in refusal(data=acdc_folder)


def test_a_truncated_shard(refusal, hirid_folder, tmp_path):
    data = shutil.copytree(hirid_folder, tmp_path / "shards")
    (data / "validation-00000.safetensors").write_bytes(b"cut")
    assert "validation-00000.safetensors is truncated" in refusal(data=data)


def test_a_folder_of_raw_files(refusal, hirid_raw):
    assert "make shards from them with `medsweep prepare`" in refusal(data=hirid_raw)


def test_no_data_at_all(refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = refusal(data="hirid")
    assert all(hint in output for hint in ("physionet.org/content/hirid", "dvc repro hirid", "--data demo"))


def test_a_split_with_no_deaths(refusal, hirid_raw, tmp_path):
    raw = shutil.copytree(hirid_raw, tmp_path / "raw")
    general = pd.read_csv(raw / "general_table.csv").assign(discharge_status="alive")
    general.loc[0, "discharge_status"] = "dead"
    general.to_csv(raw / "general_table.csv")
    prepare(hirid.SOURCE, raw, tmp_path / "shards")
    assert "The validation split of hirid-simulated has no events of death in the ICU" in refusal(
        data=tmp_path / "shards"
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_where_there_is_none(refusal, shared_ray):
    assert "--device cuda cannot run" in refusal("--device", "cuda")
