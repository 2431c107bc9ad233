"""The image benchmark as a user runs it: `dvc repro`, a sweep at each of two sizes, and the models elsewhere."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image

from medsweep_datasets.images.sprites import render
from medsweep_models import dgpvae
from tests.datasets.images import files
from tests.journeys.tree import copy_tree
from tests.standalone import run_standalone

SWEEP = "python sweeps/image_benchmark.py --preset quick --steps 9 --trials 1 --confirm 0 --set downsample=4"
SWEEP += " --in-process"


@pytest.fixture(scope="module")
def journey(tmp_path_factory, make_home):
    clone, home = copy_tree(tmp_path_factory.mktemp("clone")), make_home()
    params = clone / "params.yaml"
    params.write_text(params.read_text().replace("series: 10000", "series: 30"))
    (clone / "raw/dsprites").mkdir(parents=True)
    files.dsprites(clone / "raw/dsprites")

    def run(command):
        finished = subprocess.run(command.split(), cwd=clone, env=home.environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    run("git init")
    run("dvc repro sprites dsprites")
    small = run(f"{SWEEP} --name small --set latent_dim=2 --no-test --exact-rows 50")
    run(f"{SWEEP} --name small --set latent_dim=2")
    large = run(f"{SWEEP} --name large")
    version = home.client.get_model_version("dgpvae-sprites", 2)
    return SimpleNamespace(**locals(), model=Path(version.source.removeprefix("file://")))


def test_the_winner_has_its_exact_scores_and_pictures(journey):
    status = journey.home.status("small")
    (row,), (trial,) = status["exact"]["validation"].values(), status["trials"]
    scores = ["disentanglement", "completeness", "informativeness", "mig", "modularity", "sap"]
    assert (list(row["trained"]), list(row["untrained"]), row["size"]) == (scores, scores, {"latent_dim": 2})
    assert row["trained"] != row["untrained"]
    assert f"(untrained {trial['untrained_score']:.3f})" in journey.small
    assert {Path(file.path).stem for file in journey.home.client.list_artifacts(trial["run_id"], "figures")} == {
        "importance",
        "importance_exact_validation_50",
        "trajectories",
        "traversals",
    }


def test_the_champion_does_not_move_across_latent_sizes(journey):
    assert "stays on version 1: it was scored on other data, or not by dci_estimate at latent_dim=10" in journey.large


def test_the_model_encodes_a_sequence_without_medsweep_and_from_files(journey, tmp_path):
    frames = render(60_001 * np.arange(12))
    np.save(tmp_path / "frames.npy", frames)
    code = f"import mlflow, numpy; model = mlflow.pyfunc.load_model({str(journey.model)!r})\n"
    run_standalone(code + "numpy.save('latents.npy', model.predict(numpy.load('frames.npy')))", journey.model, tmp_path)

    config = dgpvae.ImageConfig(latent_dim=10, downsample=4, front_end_channels=8)
    encoder = dgpvae.ImageDGPVAE(config, colours=1).encoder
    encoder.load_state_dict(safetensors.torch.load_file(journey.model / "artifacts/weights.safetensors"))
    expected = torch.cat([encoder(window[None])[0] for window in torch.from_numpy(frames).float().split(5)]).detach()
    assert expected.std(0).min() > 1e-4
    np.testing.assert_allclose(np.load(tmp_path / "latents.npy"), expected, atol=1e-5)

    (tmp_path / "pictures").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(255 * frame[..., 0]).save(tmp_path / f"pictures/Frame{number}.{('PNG', 'jpg')[number % 2]}")
    journey.run(f"medsweep predict models:/dgpvae-sprites/2 {tmp_path}/pictures --out {tmp_path}")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "latents.csv").iloc[:, 1:], expected, atol=1e-5)
