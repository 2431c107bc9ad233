"""What every recipe must do."""

from dataclasses import dataclass, fields
from typing import Any

import pytest
import torch

from medsweep.search.configs import config_values, make_config
from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.layout import open_folder
from medsweep.workers.packs import pack_disagreement
from medsweep_models import Recipe, dgpvae, sdtnet
from tests import tiny

CPU = torch.device("cpu")
SMALL_SEGMENTER = {"base_width": 2, "batch_size": 2, "cycle_steps": 4, "peak_rate": 1e-3}
CASES = {
    "tiny": (tiny.RECIPE, "icu_data", {"rate": 0.05}),
    "dgpvae": (dgpvae.RECIPE, "icu_data", {"batch_size": 8, "conv_channels": 16, "decoder_widths": (32,)}),
    "unet": (sdtnet.UNET_RECIPE, "cardiac_data", {**SMALL_SEGMENTER, "consistency": True}),
    "sdnet": (sdtnet.SDNET_RECIPE, "cardiac_data", SMALL_SEGMENTER),
    "sdtnet": (
        sdtnet.RECIPE,
        "cardiac_data",
        {**SMALL_SEGMENTER, "transformer_width": 2, "consistency": True, "condition_on_pathology": True},
    ),
}


@dataclass
class Case:
    recipe: Recipe
    data: Any
    config: Any

    def trial(self, seed=0):
        return self.recipe.build(self.config, self.data, seed, CPU)


@pytest.fixture(params=CASES)
def case(request):
    recipe, data, settings = CASES[request.param]
    return Case(recipe, request.getfixturevalue(data), recipe.config(**settings))


def losses(trial, steps):
    return [{term: torch.as_tensor(value).item() for term, value in trial.step().items()} for _ in range(steps)]


def test_the_seed_alone_decides_a_trial(case):
    first = losses(case.trial(seed=1), 2)
    torch.rand(1)
    assert losses(case.trial(seed=1), 2) == first
    assert losses(case.trial(seed=2), 2) != first


def test_a_stored_checkpoint_goes_on_as_if_never_stopped(case, tmp_path):
    unbroken, resumed = case.trial(), case.trial()
    losses(unbroken, 2)
    save_checkpoint(open_folder(tmp_path), "t", 2, unbroken.state())
    resumed.load(latest_checkpoint(open_folder(tmp_path), "t", 2)[1])
    assert losses(resumed, 3) == losses(unbroken, 3)
    torch.testing.assert_close(resumed.state(), unbroken.state(), rtol=0, atol=0)


def test_scoring_gives_every_objective_and_leaves_training_alone(case):
    scored = case.trial()
    score = scored.score("validation")
    assert losses(scored, 2) == losses(case.trial(), 2)
    assert set(score.patients) <= set(case.data.manifest.splits["validation"])
    assert {len(values) for values in score.per_patient.values()} == {len(score.patients)}
    for objective in case.recipe.objectives:
        statistic = objective.statistic(score.per_patient) if objective.statistic else score.per_patient[objective.name]
        assert statistic.mean().item() == pytest.approx(score.metrics[objective.name])


def test_the_config_is_frozen_and_survives_json(case):
    assert make_config(case.recipe.config, config_values(case.config)) == case.config
    with pytest.raises(AttributeError):
        setattr(case.config, fields(case.config)[0].name, 1)


def test_a_pack_starts_as_the_plain_trial_does(case):
    if case.recipe.packing is None:
        pytest.skip("the recipe has no pack")
    assert pack_disagreement(case.recipe, case.recipe.packing, case.config, case.data, CPU) is None
