"""Training code as users have it: a Dataset with random augmentation, and a small network of images."""

import random
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from medsweep_models import Objective
from medsweep_models.own import module_recipe

CPU = torch.device("cpu")
PATIENTS = {"train": range(10), "validation": range(10, 16), "test": range(16, 20)}
GLOBAL_GENERATOR = np.random.default_rng()


@dataclass(frozen=True)
class Config:
    learning_rate: float = 0.05
    batch_size: int = 4
    precision: str = "float32"


def image_of(number, side=6):
    return np.random.default_rng(number).normal(size=(1, side, side))


class Images(Dataset):
    """Two for each patient. In training, every kind of generator adds noise."""

    def __init__(self, split, sides=(6,), with_ids=True):
        self.numbers = [2 * patient + visit for patient in PATIENTS[split] for visit in range(2)]
        self.is_training, self.sides, self.with_ids = split == "train", sides, with_ids
        self.generators = {"numpy": np.random.RandomState(), "python": [random.Random()], "torch": torch.Generator()}
        self.reads = 0

    @property
    def ids(self):
        return [f"P{number // 2}" for number in self.numbers]

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        self.reads += 1
        number, own = self.numbers[index], self.generators
        image = image_of(number, self.sides[number % len(self.sides)])
        mask = image > 0
        if self.is_training:
            draws = [random.random(), np.random.rand(), torch.rand(()).item(), np.random.default_rng().random()]
            draws += [own["numpy"].rand(), own["python"][0].random(), GLOBAL_GENERATOR.random()]
            image = image + 0.02 * (sum(draws) + torch.rand((), generator=own["torch"]).item())
        return (self.ids[index], image, mask) if self.with_ids else (image, mask)


def network(config, shape):
    return nn.Sequential(nn.Conv2d(1, 3, 3, padding=1), nn.Dropout(0.1), nn.Tanh(), nn.Conv2d(3, 1, 1))


def examples(data, split):
    return Images(split)


def loss(network, config, image, mask):
    return nn.functional.binary_cross_entropy_with_logits(network(image), mask.float())


def score(logits, mask):
    return (logits.sigmoid() - mask.float()).abs().flatten(1).mean(1)


recipe_with = partial(
    module_recipe,
    name="images",
    config=Config,
    network=network,
    examples=examples,
    loss=loss,
    score=score,
    objective=Objective("error", "min"),
)


def trial_of(config=None, seed=0, steps=12, **parts):
    recipe, config = recipe_with(**parts).given(steps=steps), config or Config()
    return recipe.build(config, recipe.survey(config), seed, CPU)


def losses(trial, steps):
    return [trial.step()["loss"].item() for _ in range(steps)]
