"""A GRU on a stay's values, mask and static inputs, with SGD and a cosine schedule. It gives one logit for a stay."""

from dataclasses import dataclass
from typing import Any

import torch
from ray import tune
from torch import Tensor, nn

from medsweep import Budget, Sweep
from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import cohort_at, default_horizon
from medsweep_datasets.shards.manifest import Split
from medsweep_models import Objective
from medsweep_models.metrics.auroc import auroc
from medsweep_models.own import module_recipe


@dataclass(frozen=True)
class Config:
    learning_rate: float = 0.05
    weight_decay: float = 1e-3
    batch_size: int = 64
    width: int = 32
    dropout: float = 0.2


class Gru(nn.Module):
    def __init__(self, config: Config, shape: tuple[tuple[int, ...], ...]) -> None:
        super().__init__()
        (_, variables), _, (static,) = shape
        self.gru = nn.GRU(2 * variables, config.width, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(config.width + static, 1))

    def forward(self, values: Tensor, observed: Tensor, static: Tensor) -> Tensor:
        hidden, _ = self.gru(torch.cat([values.clamp(-5, 5), observed.float()], dim=-1))
        return self.head(torch.cat([hidden[:, -1], static], dim=-1))[:, 0]


def examples(data: Shards, split: Split) -> tuple[Any, ...]:
    stays = cohort_at(data, split, default_horizon(data))
    return stays.ids, (stays.values, stays.observed, stays.static), stays.labels


def loss(network: nn.Module, config: Config, inputs: tuple[Tensor, ...], label: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(network(*inputs), label)


def optimiser(network: nn.Module, config: Config, steps: int) -> tuple[Any, Any]:
    sgd = torch.optim.SGD(network.parameters(), config.learning_rate, momentum=0.9, weight_decay=config.weight_decay)
    return sgd, torch.optim.lr_scheduler.CosineAnnealingLR(sgd, steps)


def score(log_odds: Tensor, label: Tensor) -> dict[str, Tensor]:
    return {"log_odds": log_odds, "label": label}


AUROC = Objective("auroc", "max", lambda stays: auroc(stays["log_odds"], stays["label"] > 0))
RECIPE = module_recipe("gru", Config, Gru, examples, loss, score, AUROC, raw_units=True, optimiser=optimiser)
space = {"learning_rate": tune.loguniform(0.01, 0.3), "weight_decay": tune.loguniform(1e-4, 3e-2)}

if __name__ == "__main__":
    Sweep(RECIPE, "hirid", space, {"full": Budget(trials=9, steps=270, first_rung=30, finalists=2, seeds=3)}).main()
