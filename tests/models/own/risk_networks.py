"""Networks that predict death from a stay's first window, as users write them for raw_units."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import nn

from medsweep_datasets.icu.stays import load_stays
from medsweep_models import Objective
from medsweep_models.metrics.auroc import auroc
from medsweep_models.own import module_recipe


@dataclass(frozen=True)
class Config:
    learning_rate: float = 0.01
    batch_size: int = 8
    mixing: str = "forward"


class Network(nn.Module):
    def __init__(self, config, shape):
        super().__init__()
        self.mixing = config.mixing
        self.features, self.head = nn.Linear(shape[1], 4), nn.Linear(4, 2)
        if self.mixing == "bidirectional":
            self.gru = nn.GRU(4, 2, batch_first=True, bidirectional=True)

    def forward(self, windows):
        hidden = self.features(windows).tanh()
        match self.mixing:
            case "forward":
                hidden = hidden.cumsum(1)
            case "pooled":
                hidden = hidden + hidden.amax(1, keepdim=True)
            case "bidirectional":
                hidden = self.gru(hidden)[0]
            case "across the batch":
                hidden = hidden - hidden.mean(0)
        return self.head(hidden)


def examples(data, split):
    """By a rule of its own, which keeps a stay that ends in the window's last step."""
    stays, steps = load_stays(data, split), data.manifest.settings["window"]
    known = (stays.died >= 0) & (stays.lengths >= steps)
    windows = stays.values[stays.starts[known, None] + np.arange(steps)]
    return np.array(stays.ids)[known], windows, stays.died[known] == 1


def loss(network, config, windows, died):
    return nn.functional.binary_cross_entropy_with_logits(network(windows)[:, -1, 0], died.float())


def scoring(log_odds_of):
    return lambda outputs, died: {"log_odds": log_odds_of(outputs), "died": died}


recipe_with = partial(
    module_recipe,
    name="risk",
    config=Config,
    network=Network,
    examples=examples,
    loss=loss,
    score=scoring(lambda outputs: outputs[:, -1, 0]),
    objective=Objective("auroc", "max", lambda stays: auroc(stays["log_odds"], stays["died"] > 0)),
    raw_units=True,
)
