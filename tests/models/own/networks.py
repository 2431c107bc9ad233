"""Modules as users write them, each predicting a stay's first heart rate from its other variables."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from medsweep_datasets.icu.stays import load_stays
from medsweep_models import Objective
from medsweep_models.own import module_recipe

LIMIT = 3.0


@dataclass(frozen=True)
class Config:
    learning_rate: float = 0.01
    batch_size: int = 8
    weight_decay: float = 0.0
    widths: tuple[int, ...] = (8,)
    dropout: float = 0.2
    noise: float = 0.1
    penalty: float = 0.01
    twist: str = "none"


class Network(nn.Module):
    def __init__(self, config, shape):
        super().__init__()
        (width,) = config.widths
        self.config, self.noise = config, config.noise
        self.layers = nn.Sequential(nn.Linear(shape[0], width), nn.Tanh(), nn.Dropout(config.dropout))
        self.norm = nn.BatchNorm1d(width) if config.twist == "batch norm" else nn.Identity()
        self.head, self.unused = nn.Linear(width, 1), nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.rand(width), requires_grad=False)
        self.seen = nn.Buffer(torch.zeros(()), persistent=False)
        if config.twist == "closure":
            noise = config.noise
            self.scale = lambda hidden: hidden * (1 + noise)

    def forward(self, rows):
        hidden = self.layers(rows) * self.frozen
        if self.config.twist == "batch norm":
            hidden = self.norm(hidden)
        if self.config.twist == "closure":
            hidden = self.scale(hidden)
        if self.config.twist == "math":
            hidden = hidden * math.exp(self.noise)
        if self.config.twist == "branch" and hidden.abs().max() > LIMIT:
            hidden = hidden / LIMIT
        if self.training:
            self.seen = self.seen + 1
            noise = torch.randn(hidden.shape) if self.config.twist == "randn" else torch.randn_like(hidden)
            hidden = hidden + self.noise / self.seen * noise
        return self.head(hidden)[:, 0]


def examples(data, split):
    """Two for each stay."""
    stays = load_stays(data, split)
    rows = stays.values[np.concatenate([stays.starts, stays.starts + 1])]
    return stays.ids * 2, rows[:, 1:], rows[:, 0].astype(float)


def loss(network, config, rows, target):
    error = (network(rows) - target).square().mean()
    return {"loss": error + config.penalty * network.head.weight.abs().sum(), "error": error}


def score(predicted, target):
    return (predicted - target).abs()


recipe_with = partial(
    module_recipe,
    name="own",
    config=Config,
    network=Network,
    examples=examples,
    loss=loss,
    score=score,
    objective=Objective("error", "min"),
)
RECIPE = recipe_with()
