"""What every recipe must do."""

import math
from dataclasses import dataclass, fields
from typing import Any

import pytest
import torch

from medsweep.space.configs import config_values, make_config
from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.layout import open_folder
from medsweep.workers.packs import pack_disagreement
from medsweep_models import Recipe, sdtnet
from sweeps import own_model
from tests import tiny
from tests.models.own import networks
from tests.models.test_on_cuda import AUTOENCODERS

CPU = torch.device("cpu")
SMALL_SEGMENTER = {"base_width": 2, "batch_size": 2, "cycle_steps": 4, "peak_rate": 1e-3}
CASES = {
    "tiny": (tiny.RECIPE, "icu_data", {"rate": 0.05}),
    "the own-model example": (own_model.RECIPE, "icu_data", {"memory": "fading"}),
    "a module with batch norm and dropout": (networks.RECIPE, "icu_data", {"twist": "batch norm"}),
    "a module that draws its own noise": (networks.RECIPE, "icu_data", {"twist": "randn"}),
    **AUTOENCODERS,
    "unet": (sdtnet.UNET_RECIPE, "cardiac_data", {**SMALL_SEGMENTER, "consistency": True}),
    "sdnet": (sdtnet.SDNET_RECIPE, "cardiac_data", SMALL_SEGMENTER),
    "sdtnet on a user's scans": (sdtnet.RECIPE, "scans_data", {**SMALL_SEGMENTER, "share_frames": True}),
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
    assert all(len(values) == len(score.patients) for values in score.per_patient.values())
    for objective in (known for known in case.recipe.objectives if not known.why_not_on(case.data)):
        assert math.isfinite(score.metrics[objective.name])
        if objective.statistic or objective.name in score.per_patient:
            values = (
                objective.statistic(score.per_patient) if objective.statistic else score.per_patient[objective.name]
            )
            assert values.mean().item() == pytest.approx(score.metrics[objective.name])


def test_the_config_is_frozen_and_survives_json(case):
    assert make_config(case.recipe.config, config_values(case.config)) == case.config
    with pytest.raises(AttributeError):
        setattr(case.config, fields(case.config)[0].name, 1)


@pytest.mark.parametrize("case", [name for name, (recipe, *_) in CASES.items() if recipe.packing], indirect=True)
def test_a_pack_starts_as_the_plain_trial_does(case):
    assert pack_disagreement(case.recipe, case.recipe.packing, case.config, case.data, CPU) is None
