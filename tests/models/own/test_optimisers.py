"""A user's own optimiser, scheduler and precision."""

import copy
import warnings

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.optim import lr_scheduler as schedulers

from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.layout import open_folder
from medsweep_datasets import InputError
from tests.models.own import datasets, networks
from tests.models.own.datasets import CPU, Config, losses, trial_of


class WarmUp(schedulers.LRScheduler):
    """Holds another scheduler, so that its own state dict is no plain data."""

    def __init__(self, optimiser, then):
        self.then = then
        super().__init__(optimiser)

    def step(self):
        super().step() if self.last_epoch < 3 else self.then.step()

    def get_lr(self):
        return [rate * (self.last_epoch + 1) / 4 for rate in self.base_lrs]


def sgd(network):
    return optim.SGD(network.parameters(), 0.5, momentum=0.9, nesterov=True)


OPTIMISERS = {
    "cosine": lambda net, config, steps: (own := sgd(net), schedulers.CosineAnnealingLR(own, steps)),
    "one cycle": lambda net, config, steps: (
        own := optim.Adam(net.parameters()),
        schedulers.OneCycleLR(own, 0.1, steps),
    ),
    "lambda": lambda net, config, steps: (own := sgd(net), schedulers.LambdaLR(own, lambda step: 0.9**step)),
    "nested": lambda net, config, steps: (own := sgd(net), WarmUp(own, schedulers.MultiStepLR(own, [2, 5]))),
    "groups": lambda net, config, steps: optim.RMSprop([{"params": net[0].parameters(), "lr": 0.03}]),
    "closure": lambda net, config, steps: optim.LBFGS(net.parameters(), 0.2, max_iter=2),
}


def without_dropout(config, shape):
    return nn.Sequential(nn.Conv2d(1, 3, 3, padding=1), nn.Tanh(), nn.Conv2d(3, 1, 1))


def through_a_file(state, folder):
    save_checkpoint(open_folder(folder), "t", 1, state)
    return latest_checkpoint(open_folder(folder), "t", 1)[1]


@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_trial_that_is_stopped_and_resumed_is_the_users_own_loop(name, tmp_path):
    batches = []

    def loss(network, config, *batch):
        batches.append(batch)
        return datasets.loss(network, config, *batch)

    trial = trial_of(optimiser=OPTIMISERS[name], loss=loss, network=without_dropout)
    network = copy.deepcopy(trial.model.network)
    given = OPTIMISERS[name](network, None, 12)
    optimiser, scheduler = given if isinstance(given, tuple) else (given, None)

    def closure():
        optimiser.zero_grad()
        (value := datasets.loss(network, None, *batches[-1])).backward()
        return value.detach()

    for step in range(12):
        if step in (2, 7):
            state, trial = trial.state(), trial_of(optimiser=OPTIMISERS[name], loss=loss, network=without_dropout)
            trial.load(through_a_file(state, tmp_path))
        found, expected = trial.step()["loss"], optimiser.step(closure)
        with warnings.catch_warnings(action="ignore"):
            scheduler and scheduler.step()
        assert found == expected


def test_a_plateau_scheduler_gets_the_objective_after_each_epoch_and_resumes():
    made = []

    def optimiser(network, config, steps):
        made.append(own := sgd(network))
        return own, schedulers.ReduceLROnPlateau(own, patience=0, factor=0.5)

    parts = {"optimiser": optimiser, "score": lambda logits, mask: 1.0}
    first, second = trial_of(**parts), trial_of(**parts)
    losses(first, 12)  # an epoch has 5 steps
    second.load(first.state())
    assert losses(second, 9) == losses(first, 9)
    assert [made[place].param_groups[0]["lr"] for place in (0, -1)] == [0.5 / 2**3] * 2


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_is_used_follows_float32_and_resumes(precision, tmp_path):
    dtypes = set()

    def loss(network, config, image, mask):
        dtypes.add((logits := network(image)).dtype)
        return 1e-6 * nn.functional.binary_cross_entropy_with_logits(
            logits.float(), mask.float()
        )  # under float16's least

    parts = {
        "network": without_dropout,
        "optimiser": lambda network, config, steps: optim.SGD(network.parameters(), 1e6),
    }
    first, second = (trial_of(Config(precision=precision), loss=loss, **parts) for _ in range(2))
    found = losses(first, 6)
    second.load(through_a_file(first.state(), tmp_path))
    assert losses(second, 3) == losses(first, 3)
    assert dtypes == {getattr(torch, precision)} == {first.dtype}
    np.testing.assert_allclose(found, losses(trial_of(loss=loss, **parts), 6), rtol=0.01)
    assert found[-1] < 0.8 * found[0]


class Lightning(nn.Conv2d):
    def configure_optimizers(self):
        return optim.SGD(self.parameters(), 0.1)


class Clipping(Lightning):
    def configure_gradient_clipping(self): ...


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"network": lambda *_: Lightning(1, 1, 1)}, r"ignore `configure_optimizers` \(.*test_optimisers.py, line"),
        (
            {"network": lambda *_: Clipping(1, 1, 1), "optimiser": lambda net, *_: net.configure_optimizers()},
            "would ignore `configure_gradient_clipping`",
        ),
        ({"optimiser": lambda net, *_: (sgd(net), sgd(net))}, "must give one optimiser"),
        ({"optimiser": lambda net, *_: {"optimizer": sgd(net)}}, "must give one optimiser"),
        ({"optimiser": lambda *_: sgd(nn.Linear(1, 1))}, "not the network's"),
        ({"optimiser": lambda net, *_: (own := sgd(net), schedulers.ReduceLROnPlateau(own, "max"))}, 'mode="min"'),
    ],
)
def test_what_would_be_ignored_is_refused(parts, message):
    with pytest.raises(InputError, match=message):
        trial_of(**parts)


def test_what_cannot_be_stacked_says_why_and_fills_its_worker(icu_data):
    recipe = networks.recipe_with(optimiser=OPTIMISERS["cosine"]).given(steps=5)
    trial, pack = (
        recipe.build(networks.Config(), icu_data, 0, CPU),
        recipe.packing.build(networks.Config(), icu_data, CPU, True),
    )
    pack.add("t", networks.Config(), 0, None)
    assert pack.train(3)["t"]["loss"].tolist() == losses(trial, 3)
    assert (recipe.packing.obstacle(trial), pack.peak_bytes() > 2**60) == ("It has an optimiser of its own.", True)


def test_a_loss_that_draws_from_numpy_is_seeded_and_not_stacked(icu_data):
    recipe = networks.recipe_with(loss=lambda *given: np.random.beta(2, 2) * networks.loss(*given)["loss"])
    first, second = (recipe.build(networks.Config(), icu_data, 0, CPU) for _ in range(2))
    assert losses(first, 3) == losses(second, 3)
    assert "np.random" in recipe.packing.obstacle(first)
