"""Adam's moments as named tensors, for a checkpoint."""

from collections.abc import Iterable

import torch
from torch import nn

from medsweep_models.protocols.trial import State

ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")

Named = Iterable[tuple[str, nn.Parameter]]


def adam_state(optimiser: torch.optim.Adam, weights: Named) -> State:
    state = {}
    for name, weight in weights:
        moments = optimiser.state.get(weight)
        for moment in ADAM_MOMENTS:
            state[f"{moment}.{name}"] = moments[moment].clone() if moments else torch.zeros_like(weight)
    return state


def load_adam_state(optimiser: torch.optim.Adam, weights: Named, state: State, steps: int) -> None:
    for name, weight in weights:
        moments = {moment: torch.empty_like(weight).copy_(state[f"{moment}.{name}"]) for moment in ADAM_MOMENTS}
        counter_device = weight.device if optimiser.defaults["fused"] else "cpu"
        optimiser.state[weight] = {"step": torch.tensor(float(steps), device=counter_device), **moments}
