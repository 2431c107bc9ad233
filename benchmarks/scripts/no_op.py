"""A sweep whose trials do nothing, so that all of its time is the platform's. They are not packed."""

from dataclasses import dataclass

import torch
from ray import tune

from medsweep import Budget, Sweep
from medsweep_datasets import Shards
from medsweep_models import Objective, Recipe, Score
from medsweep_models.protocols.trial import State

SPACE = {"x": tune.uniform(0, 1)}
BUDGET = Budget(trials=1000, steps=360, first_rung=40)


@dataclass(frozen=True)
class Config:
    x: float = 0.0


class NoOp:
    def __init__(self, config: Config, data: Shards, seed: int, device: torch.device) -> None:
        self._x = config.x

    def step(self) -> dict[str, float]:
        return {"loss": 0.0}

    def score(self, split: str) -> Score:
        return Score({"score": self._x})

    def state(self) -> State:
        return {"x": torch.tensor(self._x)}

    def load(self, state: State) -> None:
        pass


if __name__ == "__main__":
    recipe = Recipe("no-op", Config, (Objective("score", "max"),), NoOp)
    Sweep(recipe, "demo", SPACE, {"full": BUDGET}, search="random", scheduler="stopping").main()  # as Tuner does
