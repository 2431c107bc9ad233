"""PyTorch's Adam, through its functional form. The class imports the compiler, which costs each worker 2 s."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.optim.adam import adam

from medsweep_models.protocols.trial import State
from medsweep_models.training.adam_state import ADAM_MOMENTS, Named
from medsweep_models.training.stacked_adam import BETAS, EPSILON

_DEFAULTS = {"betas": BETAS, "eps": EPSILON, "weight_decay": 0.0}


class Adam:
    """Takes parameter groups as `torch.optim.Adam` does, with their own `lr`, `betas`, `eps` or `weight_decay`."""

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float) -> None:
        self._groups = [{**_DEFAULTS, "lr": lr, **group, "params": list(group["params"])} for group in groups]
        self._state: dict[nn.Parameter, State] = {
            weight: {"step": torch.zeros(()), **{moment: torch.zeros_like(weight) for moment in ADAM_MOMENTS}}
            for group in self._groups
            for weight in group["params"]
        }

    def zero_grad(self) -> None:
        for weight in self._state:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self._groups:
            settings = {"amsgrad": False, "maximize": False, **group}
            weights = [weight for weight in settings.pop("params") if weight.grad is not None]
            settings["beta1"], settings["beta2"] = settings.pop("betas")
            means, squares, steps = ([self._state[w][name] for w in weights] for name in (*ADAM_MOMENTS, "step"))
            adam(weights, [weight.grad for weight in weights], means, squares, [], steps, **settings)

    def state(self, weights: Named) -> State:
        return {
            f"{moment}.{name}": self._state[weight][moment].clone()
            if weight in self._state
            else torch.zeros_like(weight)
            for name, weight in weights
            for moment in ADAM_MOMENTS
        }

    def load(self, weights: Named, state: State, steps: int) -> None:
        for name, weight in weights:
            if own := self._state.get(weight):
                own["step"].fill_(steps)
                for moment in ADAM_MOMENTS:
                    own[moment].copy_(state[f"{moment}.{name}"])
