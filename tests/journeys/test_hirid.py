"""The main job as a user does it: raw files, `dvc repro`, `ray job submit`, and the model in other hands."""

import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score

from medsweep.export.loading import load_model
from medsweep_datasets import Shards
from medsweep_datasets.icu import prepare
from medsweep_datasets.icu.hirid import GRID, SOURCE
from medsweep_datasets.icu.stays import load_stays
from medsweep_models.dgpvae import Config, Encoder
from medsweep_models.icu import external
from tests.journeys.tree import copy_tree
from tests.probes import probe_for
from tests.ray_cluster import ray_cluster
from tests.records import Home
from tests.standalone import run_standalone
from tests.test_layout import ROOT

pytestmark = pytest.mark.ray

FIRST_PLANTED_ID = 7_355_608_000
PLANTED_ID = re.compile(rb"(?<![\d.])7355608\d{3}(?!\d)")
MODEL = "models:/dgpvae-hirid-simulated"
SWEEP = ["python", "sweeps/dgpvae_hirid.py", "--preset", "quick", "--steps", "18", "--trials", "3", "--confirm", "0"]
SWEEP += ["--set", "precision=float32"]


def clone_with_planted_ids(clone, simulated):
    copy_tree(clone)
    raw = clone / "Ann's downloads"  # in the tree, and not ignored by git
    raw.mkdir()
    rows, general = pd.read_parquet(simulated / "imputed_stage/parquet"), pd.read_csv(simulated / "general_table.csv")
    for table in (rows, general):
        table["patientid"] += FIRST_PLANTED_ID
    rows.to_parquet(raw / "part-0.parquet")
    general.to_csv(raw / "general_table.csv")
    for folder in (clone, raw, clone / "datasets"):
        (folder / "IM000001").write_text("a DICOM slice has no extension")
    replace_text(clone / "params.yaml", "raw/hirid", raw.name)
    return raw


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def journey(tmp_path_factory, hirid_raw):
    """Version 1 comes from the literal command, and version 2 from an uploaded tree whose encoder is edited."""
    clone, home = tmp_path_factory.mktemp("clone"), Home(tmp_path_factory.mktemp("home"))
    raw = clone_with_planted_ids(clone, hirid_raw)
    environment = home.environment
    logs = []

    def run(*command, environment=environment):
        finished = subprocess.run(command, cwd=clone, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        logs.append(finished.stdout)
        assert finished.returncode == 0, finished.stdout.decode()
        return finished.stdout.decode()

    run("git", "init")
    run("dvc", "repro", "hirid")
    # A GPU that Ray counts and torch cannot use, as on a Mac.
    with ray_cluster(clone, environment, "--num-gpus=1", "--num-cpus=1") as cluster:
        client = cluster.client
        literal = run("ray", "job", "submit", "--", *SWEEP, environment=client)
        replace_text(clone / "models/medsweep_models/dgpvae/model.py", "layer(hidden).relu()", "layer(hidden).tanh()")
        submit = ["ray", "job", "submit", "--runtime-env", "infra/runtime-env.yaml", "--", "env"]
        uploaded = run(*submit, "MEDSWEEP_COMMIT=abc123", f"MEDSWEEP_DVC_REPO={clone}", *SWEEP, environment=client)
        session = cluster.session
        upload = [path for path in (session / "runtime_resources/working_dir_files").glob("*/**/*") if path.is_file()]
        logs += [path.read_bytes() for path in (session / "logs").rglob("*") if path.is_file()]

    versions = [home.client.get_model_version("dgpvae-hirid-simulated", number) for number in (1, 2)]
    return SimpleNamespace(**locals(), data=Shards(clone / "data/hirid"))


def test_the_uploaded_code_runs_as_a_new_sweep_and_no_data_goes_with_it(journey):
    assert "_ray_pkg_" not in re.search(r"  code .*", journey.literal)[0]
    assert "_ray_pkg_" in re.search(r"  code .*", journey.uploaded)[0]
    assert re.search("This is a new sweep. It differs from .* in: the model's source code", journey.uploaded)
    assert "Training plain trials" in journey.uploaded  # the pack still has the ReLU
    assert journey.versions[1].tags["git_commit"] == "abc123"
    native = ROOT / "models/medsweep_models/dgpvae/packed/native"
    assert {path.name for path in journey.upload if path.suffix not in (".py", ".pyc")} == {
        *(file.name for pattern in ("*.h", "*.cpp") for file in native.glob(pattern)),
        "dvc.yaml",
        "dvc.lock",
        "params.yaml",
        "config",
        "page.html",
    }


def test_evaluate_repeats_the_test_score(journey):
    output = journey.run("medsweep", "evaluate", f"{MODEL}/1", "--data", "hirid")
    assert "No overlap" in output
    assert float(re.search(r"\nrefitted probe on its latents +\d+ +([\d.]+)", output)[1]) == pytest.approx(
        float(journey.versions[0].tags["test"]), abs=1e-3
    )


def test_other_scaling_leaves_what_the_model_sees_unchanged(journey, tmp_path, monkeypatch):
    """Shards of the same patients, standardised as another hospital's would be."""
    scaling = {name: [1.3 * value for value in values] for name, values in journey.data.manifest.scaling.items()}
    monkeypatch.setattr(prepare, "fit_scaling", lambda *_: (scaling, np.zeros(len(GRID.names), bool)))
    prepare.prepare(SOURCE, journey.raw, tmp_path / "scaled")
    model = load_model(model_folder(journey.versions[0]), ["hirid"])
    own, other = (
        external.score(model, data, "test")["refitted probe on its latents"].per_patient["log_odds"]
        for data in (journey.data, Shards(tmp_path / "scaled"))
    )
    np.testing.assert_allclose(other, own, atol=0.02)


def test_the_model_card_says_what_a_user_must_know(journey):
    card = (model_folder(journey.versions[0]) / "MODEL_CARD.md").read_text()
    parts = ("not a medical device", "Source and terms: Simulated patients", 'load_model("FOLDER")')
    assert all(part in card for part in parts)
    assert f"| {float(journey.versions[0].tags['test']):.3f} |" in card


def test_patient_ids_reach_neither_mlflow_nor_a_log(journey, tmp_path):
    assert "also on the sweep's MLflow run" in journey.run(
        "medsweep", "report", journey.versions[0].tags["sweep"], "--out", tmp_path
    )
    assert PLANTED_ID.search((journey.clone / "data/hirid/manifest.json").read_bytes())
    tracked = [journey.home.path / "mlflow.db", *(journey.home.path / "mlflow-artifacts").rglob("*")]
    contents = [path.read_bytes() for path in tracked if path.is_file()] + journey.logs
    assert not [match for content in contents if (match := PLANTED_ID.search(content))]


@pytest.fixture(scope="module")
def standalone(journey, tmp_path_factory):
    """Both versions' outputs, from one process that has no medsweep, Ray or torch."""
    scratch = tmp_path_factory.mktemp("standalone")
    code = f"""
import json, mlflow, pandas as pd
mlflow.set_tracking_uri({journey.home.tracking_uri!r})
models = [mlflow.pyfunc.load_model(f"{MODEL}/{{number}}") for number in (1, 2)]
rows = pd.read_parquet({str(journey.raw / "part-0.parquet")!r})
goes_on = rows.patientid[rows.reldatetime >= 24 * 3600].unique()  # the probe leaves out stays that are over by then
rows = rows.query("reldatetime < 24 * 3600")
rows = rows.assign(stay=rows.patientid, minute=rows.reldatetime.astype(int) // 60, vm28=rows.vm28.astype(int))
rows = rows.merge(pd.read_csv({str(journey.raw / "general_table.csv")!r})[["patientid", "age", "sex"]])
for number, model in enumerate(models, 1):
    model.predict(rows.iloc[:, ::-1]).to_parquet(f"latents{{number}}.parquet")
    model.predict(rows[rows.stay.isin(goes_on)]).to_parquet(f"openings{{number}}.parquet")
try:
    models[0].predict(rows.drop(columns="vm5").head(1))
except Exception as error:
    print(json.dumps(str(error)))
"""
    printed = run_standalone(code, model_folder(journey.versions[0]), scratch)
    tables = {
        name: [pd.read_parquet(scratch / f"{name}{n}.parquet") for n in (1, 2)] for name in ("latents", "openings")
    }
    return SimpleNamespace(**tables, error=json.loads(printed))


def model_folder(version):
    return Path(version.source.removeprefix("file://"))


def test_a_missing_column_is_named(standalone):
    assert "has no column vm5." in standalone.error
    assert not PLANTED_ID.search(standalone.error.encode())


@pytest.mark.parametrize("version", [0, 1])
def test_raw_rows_reproduce_the_advertised_scores(journey, standalone, version):
    latents = standalone.openings[version].drop(columns="minute").astype(float)
    features = latents.groupby("stay").agg(["mean", "min", "max", "last"])
    general = pd.read_csv(journey.raw / "general_table.csv", index_col="patientid")
    features = features.set_axis(range(features.shape[1]), axis=1).join(pd.get_dummies(general[["age", "sex"]]))
    died = general["discharge_status"].dropna() == "dead"
    scored = set(died.index) & set(features.index)
    stays = {split: [int(s) for s in ids if int(s) in scored] for split, ids in journey.data.manifest.splits.items()}
    probe = probe_for(Config(), journey.data)
    probe.fit(features.loc[stays["train"]].to_numpy(), died[stays["train"]])
    for split in ("validation", "test"):
        found = roc_auc_score(died[stays[split]], probe.decision_function(features.loc[stays[split]].to_numpy()))
        assert found == pytest.approx(float(journey.versions[version].tags[split]))


@pytest.mark.parametrize(("version", "activation"), [(0, torch.relu), (1, torch.tanh)])
def test_each_version_runs_its_own_network(journey, standalone, version, activation):
    artifacts = model_folder(journey.versions[version]) / "artifacts"
    encoder = Encoder(Config(**json.loads((artifacts / "config.json").read_text())), len(GRID.names), static=3)
    encoder.load_state_dict(safetensors.torch.load_file(artifacts / "weights.safetensors"))
    stays = load_stays(journey.data, "test")
    padded = torch.nn.functional.pad(torch.tensor(np.hstack([stays.values, stays.observed])[:40]).T, encoder.padding)
    hidden = encoder.conv(padded).T + encoder.static(torch.from_numpy(stays.static[0]))
    expected = encoder.mean(activation(encoder.dense[0](hidden))).detach()

    found = standalone.latents[version].query(f"stay == {stays.ids[0]}").iloc[:40, 2:]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_predict_gives_the_same_latents_from_raw_files(journey, standalone, tmp_path):
    journey.run("medsweep", "predict", f"{MODEL}/1", journey.raw, "--out", tmp_path)
    first_day = pd.read_csv(tmp_path / "latents.csv").query("minute < 24 * 60")  # all that the other process was given
    np.testing.assert_allclose(first_day, standalone.latents[0], atol=1e-5, rtol=0)


def test_list_names_both_sweeps_and_their_models(journey):
    assert re.findall(r"finished .* (models:\S+)", journey.run("medsweep", "list")) == [f"{MODEL}/1", f"{MODEL}/2"]
