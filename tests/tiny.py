"""A tiny plain recipe, written as a user would write one, and a sweep script for it."""

import math
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from ray import tune

from medsweep import Budget, Sweep
from medsweep_datasets.icu.stays import load_stays
from medsweep_models import Baseline, Findings, Inference, Objective, Recipe, Score

BATCH_SIZE = 32


@dataclass(frozen=True)
class Config:
    rate: float = 0.001
    fault: str = "none"  # "nan", "raise", "memory", "die", "hang" or "spin", at step 2; or "print", at each
    step_seconds: float = 0.0
    dies_once_at: str = ""  # a file, made as the process dies
    raises_unless: str = ""  # this file exists
    step_log: str = ""  # a file that gets the seed, step and node of each step


def first_rows(data, split):
    stays = load_stays(data, split)
    rows = torch.from_numpy(stays.values[stays.starts])
    return rows[:, 1:], rows[:, 0], stays.ids


def score_of(predict, data, split):
    inputs, target, ids = data.cached(first_rows, split)
    error = (predict(inputs)[:, 0] - target).abs().detach()
    return Score({"error": error.mean().item()}, ids, {"error": error})


class TinyTrial:
    """Predicts a stay's first heart rate from its other variables."""

    def __init__(self, config, data, seed, device):
        self.config, self.data, self.seed, self.steps = config, data, seed, 0
        self.network = torch.nn.Linear(17, 1, bias=False)
        torch.nn.init.zeros_(self.network.weight)

    def step(self):
        self.steps += 1
        time.sleep(self.config.step_seconds)
        if self.steps == 2 and self.config.fault == "raise":
            raise RuntimeError("planted fault")
        if self.steps == 2 and self.config.fault == "memory":
            torch.empty(2**60, dtype=torch.uint8)
        if self.steps == 2 and self.config.fault == "die":
            os._exit(1)
        if self.config.fault == "print":
            print(self.steps, flush=True)
        if self.steps == 2 and self.config.fault == "hang":
            time.sleep(600)
        if self.steps == 2 and self.config.fault == "spin":  # without letting go of the GIL
            sum(range(10**11))
        if self.steps == 5 and self.config.raises_unless and not Path(self.config.raises_unless).exists():
            raise RuntimeError("planted fault")
        if self.config.step_log:
            with Path(self.config.step_log).open("a") as log:
                print(self.seed, self.steps, os.environ.get("TEST_NODE", "private"), file=log)
        if self.steps == 5 and self.config.dies_once_at and not Path(self.config.dies_once_at).exists():
            Path(self.config.dies_once_at).touch()
            os._exit(1)
        inputs, target, _ = self.data.cached(first_rows, "train")
        batch = np.random.default_rng([self.seed, self.steps]).integers(len(inputs), size=BATCH_SIZE)
        loss = (self.network(inputs[batch])[:, 0] - target[batch]).square().mean()
        (gradient,) = torch.autograd.grad(loss, self.network.weight)
        self.network.weight.data -= self.config.rate * gradient
        return {"loss": math.nan if self.steps == 2 and self.config.fault == "nan" else loss}

    def score(self, split):
        return score_of(self.network, self.data, split)

    def state(self):
        return {"weight": self.network.weight.detach().clone(), "steps": torch.tensor(self.steps)}

    def load(self, state):
        self.network.weight.data, self.steps = state["weight"].clone(), int(state["steps"])


def error_after(trial, data, split):
    """What a trial of a sweep's status should score, by training it again without the platform."""
    again = TinyTrial(Config(rate=trial["config"]["rate"]), data, trial["seed"], "cpu")
    for _ in range(trial["step"]):
        again.step()
    return again.score(split).metrics["error"]


def inference(trial):
    def rescore(predict):
        return score_of(lambda inputs: torch.from_numpy(predict(inputs.numpy())), trial.data, "validation")

    return Inference(trial.network, torch.zeros(2, 17), rescore)


def always_zero(config, data, seed, device, split):
    return score_of(torch.zeros_like, data, split)


def figures(trial):
    return {"weights": Image.fromarray(trial.network.weight.detach().numpy() > 0)}


def measure(trial, split, rows):
    if trial.config.step_log:
        with Path(trial.config.step_log).open("a") as log:
            print("measured", split, file=log)
    return Findings({"scaled": rows * trial.score(split).metrics["error"]}, figures(trial))


RECIPE = Recipe(
    name="tiny",
    config=Config,
    objectives=(Objective("error", "min"),),
    build=TinyTrial,
    paper={"rate": 0.001},
    baselines=(Baseline("always zero", always_zero, seeded=False),),
    inference=inference,
)
SWEEP = Sweep(
    recipe=RECIPE,
    data="hirid",
    space={"rate": tune.loguniform(1e-4, 1e-1)},
    presets={"full": Budget(trials=12, steps=27, first_rung=3, finalists=2, seeds=3)},
)
# Exporting takes longer than the rest of a tiny sweep.
UNREGISTERED_SWEEP = replace(SWEEP, recipe=replace(RECIPE, inference=None))

if __name__ == "__main__":
    (UNREGISTERED_SWEEP if os.environ.get("TEST_UNREGISTERED") else SWEEP).main()
