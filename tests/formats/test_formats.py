"""What each released format stored still opens. The folders beside this file never change."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from medsweep.export.loading import load_model
from medsweep.journal.status import read_state
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import load_manifest
from medsweep.storage.results import load_score
from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import grid_of, load_stays, to_raw_units
from medsweep_datasets.images.frames import load_sequences
from medsweep_datasets.scans.stacks import read_stacks
from medsweep_models import dgpvae
from medsweep_models.metrics.linear_probe import probe_log_odds
from tests import own_scans
from tests.datasets.images.files import shown_factors
from tests.formats.record import arrays
from tests.records import Home


def test_shards_hold_what_was_prepared(kept):
    data = Shards(kept / "shards/stays")
    stays = load_stays(data, "train")
    heart_rates = to_raw_units(data, stays.values)[:, 1][stays.observed[:, 1]]
    assert (len(stays.ids), stays.died.sum()) == (42, 11)
    assert (heart_rates.min(), heart_rates.max()) == pytest.approx((60, 100), abs=0.1)
    assert load_manifest(data.manifest.digest) == data.manifest

    scans = Shards(kept / "shards/scans")
    (patient,), ((stack,),) = scans.manifest.splits["test"], read_stacks(scans, "test")
    image, mask = own_scans.scan(int(patient[-3:]))
    np.testing.assert_array_equal(stack.original_images[0], image)
    np.testing.assert_array_equal(stack.original_masks[0] > 0, mask > 0)


def test_cardiac_shards_give_the_recorded_arrays(cardiac):
    data = Shards(cardiac / "shards")
    assert arrays(data) == json.loads((cardiac / "expected/arrays.json").read_text())
    assert load_manifest(data.manifest.digest) == data.manifest


def test_image_shards_give_the_recorded_arrays_and_each_frame_shows_its_factors(kept):
    data = Shards(kept / "images/shards")
    assert arrays(data) == json.loads((kept / "images/expected/arrays.json").read_text())
    sequences = load_sequences(data, "test")
    frames = np.unpackbits(sequences.images, axis=2)[sequences.frames]
    np.testing.assert_array_equal(shown_factors(frames, 5), sequences.factors)


@torch.no_grad()
def log_odds_by_the_first_rules(trial):
    """Each window was encoded apart, and a stay that ended before the horizon was cut at half its length."""
    settings, features, died = trial.data.manifest.settings, {}, {}
    horizon = int(settings["probe_hours"] * 60 / grid_of(trial.data).step_minutes)
    window = trial.model.example_steps
    for split in ("train", "validation"):
        stays, rows = load_stays(trial.data, split), []
        for stay in torch.from_numpy(stays.values).split(stays.lengths.tolist()):
            seen = stay[: horizon if len(stay) >= horizon else (len(stay) + 1) // 2]
            windows = torch.nn.functional.pad(seen, (0, 0, 0, -len(seen) % window)).unflatten(0, (-1, window))
            latents = trial.model.encoder(windows).flatten(0, 1)[: len(seen)]
            rows.append(torch.cat([latents.mean(0), latents.amin(0), latents.amax(0), latents[-1]]))
        features[split], died[split] = torch.stack(rows)[None], torch.from_numpy(stays.died == 1)
    return probe_log_odds(features["train"], died["train"], features["validation"])[0], died["validation"]


def test_each_checkpoint_gives_its_recorded_score(kept):
    data, trials = Shards(kept / "shards/stays"), read_state("kept").trials.values()
    completed = [record for record in trials if record.state == "completed"]
    assert len(completed) >= 5
    for record in completed:
        config = make_config(dgpvae.Config, record.drawn.config)
        trial = dgpvae.RECIPE.build(config, data, record.drawn.seed, torch.device("cpu"))
        step, state = latest_checkpoint(sweep_folder("kept"), record.id, record.checkpoint)
        trial.load(state)
        torch.testing.assert_close(trial.state(), state, rtol=0, atol=0)  # the optimiser's too
        log_odds, died = log_odds_by_the_first_rules(trial)
        assert (step, roc_auc_score(died, log_odds)) == (18, pytest.approx(record.score))
        stored = load_score(sweep_folder("kept"), record.id, "validation").per_patient["log_odds"]
        torch.testing.assert_close(log_odds, stored, rtol=0, atol=1e-3, check_dtype=False)


@pytest.mark.slow
def test_the_journal_gives_its_status_a_report_and_a_model_that_predicts_as_it_did(kept):
    home, expected = Home(kept), json.loads((kept / "expected/status.json").read_text())
    assert home.status("kept").items() >= expected.items()

    home.run("medsweep", "sync", "kept")
    home.assert_tracked_once("kept")
    home.run("medsweep", "report", "kept", "--out=report", cwd=kept)
    assert f"{expected['winner']['test']:.3f}" in (kept / "report/report.html").read_text()
    champion = "models:/dgpvae-made-up@champion"
    output = home.run("medsweep", "predict", champion, "expected/new.csv", "--out=found", cwd=kept)
    assert output.startswith("Using models:/dgpvae-made-up/1, from the sweep kept, trained on made-up (b64a8887)")
    found, before = (pd.read_csv(kept / folder / "latents.csv") for folder in ("found", "expected"))
    pd.testing.assert_frame_equal(found, before, atol=1e-5)


@pytest.mark.parametrize(
    ("pattern", "open_it"),
    [
        ("shards/stays/manifest.json", lambda file: Shards(file.parent)),
        ("storage/manifests/*.json", lambda file: load_manifest(file.stem)),
        ("storage/sweeps/kept/journal/00000003.json", lambda file: read_state("kept")),
        (
            "storage/sweeps/kept/checkpoints/paper-seed0/18.safetensors",
            lambda file: latest_checkpoint(sweep_folder("kept"), "paper-seed0", 18),
        ),
        ("storage/sweeps/kept/models/*/MLmodel", lambda file: load_model(file.parent, ["table"])),
    ],
)
def test_a_later_version_gets_a_clear_message(kept, pattern, open_it):
    (file,) = kept.glob(pattern)
    file.write_bytes(re.sub(rb'(format_version"?: ?"?)1', rb"\g<1>9", file.read_bytes(), count=1))
    with pytest.raises(InputError, match=r"has format version 9, .* Upgrade medsweep"):
        open_it(file)
