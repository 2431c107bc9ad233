"""The optional outcome loss: a linear head that predicts the label at each step from the window's latents so far."""

import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_models.metrics.linear_probe import SHARPNESS


def outcome_nll(level: Tensor, present: Tensor, labels: Tensor, is_binary: bool) -> Tensor:
    """Of o_t = mean(level_1..t) + present_t, averaged over steps and windows: (..., T, B) thrice -> (...).

    A yes or no has the logistic loss. A number has ln cosh of the error, like the probe's. An unknown label is NaN, and
    costs nothing.
    """
    steps = torch.arange(1, level.shape[-2] + 1, device=level.device)[:, None]
    outputs, known, labels = level.cumsum(-2) / steps + present, ~labels.isnan(), labels.nan_to_num()
    if is_binary:
        return ((F.softplus(outputs) - labels * outputs) * known).mean((-2, -1))
    errors = SHARPNESS * (outputs - labels)
    return ((F.softplus(errors) - errors / 2) * known).mean((-2, -1)) / SHARPNESS
