"""The shipped examples of users' own training code, on real data."""

import re
import subprocess
import sys
from functools import partial

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from medsweep.journal.status import read_state
from medsweep_datasets import Shards
from medsweep_datasets.icu.table.prepare import prepare
from tests.records import wait_for
from tests.test_layout import ROOT

ONE_TRIAL = ["--trials=1", "--confirm=0", "--no-reuse"]
MONAI = [ROOT / "sweeps/examples/own_monai.py", "--steps=90", "--set=width=8", "--set=learning_rate=0.02", *ONE_TRIAL]
GRU = [ROOT / "sweeps/examples/own_gru.py", "--data=shards", "--steps=540", *ONE_TRIAL]


def prepared(real_data, task, folder, **options):
    raw = real_data(f"yaib_demo/{task}/eicu_demo")
    files = {"static": [raw / "sta.parquet"], "outcomes": [raw / "outc.parquet"]}
    prepare(raw / "dyn.parquet", folder, stay="stay_id", time="time", **files, **options)
    return raw


@pytest.fixture(params=["monai", "gru"])
def script(request, real_data, tmp_path):
    if request.param == "gru":
        prepared(real_data, "mortality24", tmp_path / "shards")
        return GRU
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/hippocampus").symlink_to(real_data("hippocampus"))
    return MONAI


def losses(home, name):
    return home.history(home.status(name)["trials"][0]["run_id"], "loss")


def test_a_killed_sweep_resumes_with_an_unbroken_ones_losses_and_its_model_gives_its_score(
    script, tmp_path, home, real_data
):
    run = partial(home.run, sys.executable, *script, "--in-process", cwd=tmp_path)
    run("--name=whole", "--no-test")
    command = [sys.executable, *script, "--in-process", "--name=killed"]
    with subprocess.Popen(command, cwd=tmp_path, env=home.environment, stdout=subprocess.DEVNULL) as driver:
        try:
            # The journal's step: a running sweep's status also counts steps that a kill would lose.
            wait_for(lambda: home.status("killed") and any(one.step for one in read_state("killed").trials.values()))
        finally:
            driver.kill()
    assert 0 < home.status("killed")["trials"][0]["step"] < home.status("whole")["trials"][0]["step"]
    assert "resumed with" in run("--name=killed")
    assert losses(home, "killed") == losses(home, "whole") and len(losses(home, "whole")) > 30

    winner = home.status("killed")["winner"]
    assert winner["model_uri"].endswith("/1")
    if script is GRU:
        raw = real_data("yaib_demo/mortality24/eicu_demo")
        files = [raw / "dyn.parquet", "--static", raw / "sta.parquet", "--until=25h"]
        home.run("medsweep", "predict", "killed", *files, "--out=out", cwd=tmp_path)
        test = [*map(int, Shards(tmp_path / "shards").manifest.splits["test"])]
        risk = pd.read_csv(tmp_path / "out/risk.csv").groupby("stay")["risk"].last()[test]
        died = pd.read_parquet(raw / "outc.parquet").set_index("stay_id")["label"][test]
        assert roc_auc_score(died, risk) == pytest.approx(winner["test"], abs=1e-3)
    else:
        import nibabel

        model, dice = mlflow.pyfunc.load_model(str(next(home.sweep_folder("killed").glob("models/*")))), []
        for file in sorted(real_data("hippocampus").glob("imagesTr/h*"))[:2]:
            image, truth = (
                nibabel.load(str(file).replace("imagesTr", kind)).get_fdata() for kind in ("imagesTr", "labelsTr")
            )
            mask = model.predict(((image - image.mean()) / image.std())[None, None].astype(np.float32))[0].argmax(0)
            dice += [2 * ((mask == n) & (truth == n)).sum() / ((mask == n).sum() + (truth == n).sum()) for n in (1, 2)]
        assert np.mean(dice) == pytest.approx(winner["test"], abs=2e-3) and winner["test"] > 0.3


@pytest.mark.ray
def test_it_trains_on_two_workers(script, tmp_path, home):
    said = home.run(sys.executable, *script, "--steps=18", "--workers=2", "--no-test", "--name=s", cwd=tmp_path)
    values = [value for _, value in losses(home, "s")]
    assert "Ray Train group of 2" in said and len(values) == 18 and np.mean(values[-4:]) < 0.9 * values[0]


def test_the_scripts_are_as_short_as_the_manual_says():
    def code(text):
        return [line for line in text.splitlines() if line.strip() and not line.startswith(("#", '"""'))]

    plain, added = (ROOT / "sweeps/examples/own_monai.py").read_text().split("# What a sweep adds")
    imports = [line for line in code(plain) if re.match("from (medsweep|ray|dataclasses)", line)]
    assert len(imports) + len(code(added.partition("\n")[2])) <= 25
    assert len(code((ROOT / "sweeps/examples/own_fine_tune.py").read_text())) < 30


def test_an_encoder_is_fine_tuned_on_a_new_outcome_and_a_moved_alias_starts_a_new_sweep(real_data, tmp_path, home):
    run, raw = partial(home.run, cwd=tmp_path), real_data("challenge-2012")
    (tmp_path / "raw/set-a").mkdir(parents=True)
    (tmp_path / "raw/Outcomes-a.txt").symlink_to(raw / "Outcomes-a.txt")
    stays = sorted((raw / "set-a").iterdir())
    for file in stays[:200]:
        (tmp_path / "raw/set-a" / file.name).symlink_to(file)
    run("medsweep", "prepare", "physionet2012", "raw", "--out=first")
    budget = ["--preset=quick", "--steps=9", "--set=latent_dim=4", "--in-process", *ONE_TRIAL]
    run(sys.executable, ROOT / "sweeps/dgpvae_hirid.py", "--data=first", *budget)

    rows = pd.concat(pd.read_csv(file).assign(stay=int(file.stem)) for file in stays[200:400])
    rows = rows[rows["Parameter"].isin(["HR", "GCS", "BUN", "Urine"]) & (rows["Time"] < "48:00")]
    days = pd.read_csv(raw / "Outcomes-a.txt", index_col="RecordID")["Length_of_stay"]
    rows.assign(long_stay=1 * (rows["stay"].map(days) > 10)).to_csv(tmp_path / "new.csv", index=False)
    columns = ["--stay=stay", "--time=Time", "--variable=Parameter", "--value=Value", "--label=long_stay"]
    run("medsweep", "prepare", "table", "new.csv", *columns, "--out=new")
    tune = partial(
        run,
        sys.executable,
        ROOT / "sweeps/examples/own_fine_tune.py",
        "--data=new",
        "--steps=9",
        "--in-process",
        *ONE_TRIAL,
    )
    said = tune()
    assert "starts   from models:/dgpvae-physionet2012/1 (" in said

    client, name = home.client, re.search(r"Sweep (\S+)", said)[1]
    first, tuned = client.get_model_version("dgpvae-physionet2012", 1), client.get_model_version("tuned-table", 1)
    assert re.search("fine-tuned from `models:/dgpvae-physionet2012/1 .* None of these test", tuned.description)
    assert tuned.tags["pretrained"].startswith("models:/dgpvae-physionet2012/1 ")
    (parent,) = client.get_run(tuned.run_id).inputs.model_inputs
    assert client.get_logged_model(parent.model_id).artifact_location == first.source
    scored = re.search(r"\nmodel +\d+ +([\d.]+)", run("medsweep", "evaluate", name, "--data=new"))[1]
    assert float(scored) == pytest.approx(home.status(name)["winner"]["test"], abs=2e-3)

    second = client.create_model_version(first.name, first.source, first.run_id)
    client.set_registered_model_alias(first.name, "champion", second.version)
    assert f"It differs from {name} in: the pretrained model, models:/dgpvae-physionet2012/1" in tune("--dry-run")
