"""Fine-tunes PhysioNet 2012's DGP-VAE encoder on another outcome. `--set from_scratch=true` drops its weights."""

from dataclasses import dataclass
from typing import Any

from ray import tune
from torch import Tensor, nn

from medsweep import Budget, Sweep
from medsweep_datasets.icu.horizon import cohort_at, default_horizon
from medsweep_models import Objective, Pretrained
from medsweep_models.metrics.auroc import auroc
from medsweep_models.own import module_recipe


@dataclass(frozen=True)
class Config:
    learning_rate: float = 1e-3
    batch_size: int = 32
    from_scratch: bool = False


class Risk(nn.Module):
    def __init__(self, config: Config, shape: tuple[int, ...], pretrained: Pretrained) -> None:
        super().__init__()
        self.encoder = pretrained.network(weights=not config.from_scratch)
        self.head = nn.Linear(pretrained.config["latent_dim"], 1)

    def forward(self, stays: Tensor) -> Tensor:
        return self.head(self.encoder(stays).mean(1))[:, 0]


def examples(data: Any, split: Any) -> tuple[Any, ...]:
    return (stays := cohort_at(data, split, default_horizon(data))).ids, stays.inputs, stays.labels


def loss(network: nn.Module, config: Config, stays: Tensor, label: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(network(stays), label)


AUROC = Objective("auroc", "max", lambda stays: auroc(stays["z"], stays["y"] > 0))
RECIPE = module_recipe("tuned", Config, Risk, examples, loss, lambda z, y: {"z": z, "y": y}, AUROC, raw_units=True)
space, budget = {"learning_rate": tune.loguniform(1e-4, 1e-2)}, Budget(trials=9, steps=180, first_rung=20, seeds=3)
Sweep(RECIPE, "table", space, {"full": budget}, pretrained="models:/dgpvae-physionet2012@champion").main()
