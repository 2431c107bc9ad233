"""A small segmenter with a Dataset of its own files, random flips, and SGD on a cosine schedule."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medsweep import Budget, Sweep
from medsweep_models import Objective
from medsweep_models.own import module_recipe

SHAPE = (1, 128, 128)


@dataclass(frozen=True)
class Config:
    folder: str = ""
    learning_rate: float = 0.1
    batch_size: int = 8


class Scans(torch.utils.data.Dataset):
    def __init__(self, folder: Path) -> None:
        self.files, self.flips = sorted(folder.iterdir()), folder.name == "train"

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[str, Tensor, Tensor]:
        image = torch.from_numpy(np.load(self.files[index]))
        image = image.flip(-1) if self.flips and random.random() < 0.5 else image
        return self.files[index].stem, image, (image > 0.5).float()


def network(config: Config, shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1))


def examples(_: None, split: str, config: Config) -> Scans:
    return Scans(Path(config.folder, split))


def loss(network: nn.Module, config: Config, image: Tensor, mask: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(network(image), mask)


def optimiser(network: nn.Module, config: Config, steps: int) -> tuple[Any, Any]:
    sgd = torch.optim.SGD(network.parameters(), config.learning_rate, momentum=0.9)
    return sgd, torch.optim.lr_scheduler.CosineAnnealingLR(sgd, steps)


def score(logits: Tensor, mask: Tensor) -> Tensor:
    return ((logits > 0) == mask).flatten(1).float().mean(1)


RECIPE = module_recipe(
    "files", Config, network, examples, loss, score, Objective("accuracy", "max"), optimiser=optimiser
)

if __name__ == "__main__":
    budget = Budget(trials=1, steps=50, first_rung=50, finalists=1, seeds=0)
    Sweep(replace(RECIPE, inference=None), None, {}, {"full": budget}).main()
