"""A network of your own: the risk of death at each step of an ICU stay's first window. Copy this file and change it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from ray import tune
from torch import Tensor, nn

from medsweep import Budget, Sweep, When
from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import cohort_at
from medsweep_datasets.shards.manifest import Split
from medsweep_models import Objective
from medsweep_models.metrics.auroc import auroc
from medsweep_models.own import module_recipe


@dataclass(frozen=True)
class Config:
    learning_rate: float = 1e-3
    batch_size: int = 32
    weight_decay: float = 0.0
    width: int = 16
    memory: Literal["mean", "fading"] = "mean"
    half_life: float = 8.0  # in steps


class RiskNetwork(nn.Module):
    def __init__(self, config: Config, shape: tuple[int, ...]) -> None:
        super().__init__()
        steps, variables = shape
        self.features = nn.Sequential(nn.Linear(variables, config.width), nn.ReLU())
        self.log_odds = nn.Linear(config.width, 1)
        age = torch.arange(steps)[:, None] - torch.arange(steps)
        past = (0.5 ** (age / config.half_life) if config.memory == "fading" else torch.ones(steps, steps)).tril()
        self.past = nn.Buffer(past / past.sum(1, keepdim=True))

    def forward(self, windows: Tensor) -> Tensor:  # (N, steps, variables) -> (N, steps, 1)
        return self.past @ self.log_odds(self.features(windows))


def examples(data: Shards, split: Split) -> tuple[np.ndarray, ...]:
    stays = cohort_at(data, split, steps=data.manifest.settings["window"])  # those that are still going by then
    return np.array(stays.ids), stays.values, stays.died


def loss(network: nn.Module, config: Config, windows: Tensor, died: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(network(windows)[:, -1, 0], died.float())


def score(log_odds: Tensor, died: Tensor) -> dict[str, Tensor]:
    return {"log_odds": log_odds[:, -1, 0], "died": died}


AUROC = Objective("auroc", "max", lambda stays: auroc(stays["log_odds"], stays["died"] > 0))
RECIPE = module_recipe("risk", Config, RiskNetwork, examples, loss, score, AUROC, raw_units=True)

sweep = Sweep(
    recipe=RECIPE,
    data="hirid",
    space={
        "learning_rate": tune.loguniform(1e-4, 3e-2),
        "weight_decay": tune.loguniform(1e-3, 3),
        "width": tune.choice([16, 64]),
        "memory": tune.choice(["mean", "fading"]),
        "half_life": When(tune.loguniform(1, 50), memory="fading"),
    },
    presets={
        "quick": Budget(trials=27, steps=450, first_rung=50, finalists=2, seeds=2),
        "full": Budget(trials=243, steps=4_050, first_rung=150, finalists=5, seeds=3),
    },
)

if __name__ == "__main__":
    sweep.main()
