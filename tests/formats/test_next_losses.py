"""A released checkpoint trains on as it did in its release. From the second step, that needs the optimiser's state."""

import json

import pytest
import torch

from medsweep.journal.status import read_state
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.layout import sweep_folder
from medsweep_datasets import Shards
from medsweep_models import dgpvae, sdtnet
from tests.formats.record import NEXT_STEPS, next_losses

CPU = torch.device("cpu")


def checkpoints(home, sweep, recipe):
    """Each completed trial's configuration, seed, stored state and recorded next losses."""
    recorded = json.loads((home / "expected/next_losses.json").read_text())
    completed = {name: trial for name, trial in read_state(sweep).trials.items() if trial.state == "completed"}
    assert completed and completed.keys() == recorded.keys()
    for name, trial in completed.items():
        _, state = latest_checkpoint(sweep_folder(sweep), name, trial.checkpoint)
        yield make_config(recipe.config, trial.drawn.config), trial.drawn.seed, state, recorded[name]


def assert_recorded(found, recorded, **tolerance):
    for term, values in recorded.items():
        assert list(found[term]) == pytest.approx(values, **tolerance), term


def test_dgpvae(kept):
    data = Shards(kept / "shards/stays")
    for config, seed, state, recorded in checkpoints(kept, "kept", dgpvae.RECIPE):
        trial = dgpvae.RECIPE.build(config, data, seed, CPU)
        trial.load(state)
        assert_recorded(next_losses(trial), recorded, rel=1e-4)


def test_dgpvae_in_a_pack(kept):
    data = Shards(kept / "shards/stays")
    for config, seed, state, recorded in checkpoints(kept, "kept", dgpvae.RECIPE):
        pack = dgpvae.RECIPE.packing.build(config, data, CPU, False)
        pack.add("trial", config, seed, state)
        found = {term: values.tolist() for term, values in pack.train(NEXT_STEPS)["trial"].items()}
        assert_recorded(found, recorded, rel=1e-4)


def test_sdtnet(cardiac):
    ((config, seed, state, recorded),) = checkpoints(cardiac, "segmenter", sdtnet.RECIPE)
    trial = sdtnet.RECIPE.build(config, Shards(cardiac / "shards"), seed, CPU)
    trial.load(state)
    torch.testing.assert_close(trial.state(), state, rtol=0, atol=0)
    # Rounding takes pixels across the anatomy's threshold, and that moves the modality's terms by up to 0.3%.
    assert_recorded(next_losses(trial), recorded, rel=1e-2, abs=1e-4)
