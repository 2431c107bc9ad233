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
    """In place, so that a captured CUDA graph sees it."""
    for name, weight in weights:
        if not (own := optimiser.state[weight]):
            own["step"] = torch.zeros((), device=weight.device if optimiser.defaults["fused"] else "cpu")
            own.update({moment: torch.empty_like(weight) for moment in ADAM_MOMENTS})
        own["step"].fill_(steps)
        for moment in ADAM_MOMENTS:
            own[moment].copy_(state[f"{moment}.{name}"])
