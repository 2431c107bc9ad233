"""The parts of a stack's step that a GPU replaces with the kernels in `fused/`. Here they are in plain PyTorch."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import time_padding
from medsweep_models.dgpvae.outcome import outcome_nll
from medsweep_models.dgpvae.packed import networks, recurrence
from medsweep_models.icu.windows import TrainingWindows
from medsweep_models.training import stacked_adam
from medsweep_models.training.hashed_draws import example_keys, standard_normal

LOG_TWO_PI = math.log(2 * math.pi)


def inputs(windows: TrainingWindows, keys: Tensor, config: Config, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """The first layer's patches (K, rows, T·B), then the values and their mask (K, D, T·B).

    The rows are W for each value, then W for each flag of the mask, and then the static inputs, as far as it sees them.
    """
    x, observed = (drawn.permute(0, 3, 2, 1).contiguous() for drawn in windows.draw(keys))
    seen = torch.cat([x, observed], 1) if config.sees_mask else x
    patches = networks.patches(seen.to(dtype), time_padding(config))
    if config.sees_static:
        patches = torch.cat([patches, windows.static(keys).mT.repeat(1, 1, windows.window).to(dtype)], 1)
    return patches, x.flatten(2), observed.flatten(2)


def nll(decoded: Tensor, x: Tensor, observed: Tensor | None) -> Tensor:
    """Summed over each slot's batch: (K, D, T·B) -> (K,)."""
    twice = (decoded.float() - x).square() + LOG_TWO_PI
    return (twice if observed is None else twice * observed).sum((1, 2)) / 2


def head_nll(head: networks.Layer, means: Tensor, windows: TrainingWindows, keys: Tensor) -> Tensor:
    """The outcome loss of the posterior's means: (K, Z, T·B) -> (K,)."""
    assert windows.outcome
    weight, bias = head
    outputs = (weight[..., None] * means.float()[:, None]).sum(2) + bias  # a sum, for the same rounding in any stack
    level, present = outputs.unflatten(2, (windows.window, -1)).unbind(1)
    return outcome_nll(level, present, windows.labels(keys).mT, windows.outcome.kind == "binary")


def joined_gradient(
    parts: Sequence[Tensor], size: int, steps: Tensor, rates: Tensor, clips: Tensor
) -> tuple[Tensor, Tensor, stacked_adam.Scales]:
    """The parameters' gradients side by side and padded with zeros (K, size), its norms (K,), and Adam's scales."""
    flat = [part.flatten(1) for part in parts]
    gradient = torch.cat([*flat, rates.new_zeros(len(rates), size - sum(part.shape[1] for part in flat))], dim=1)
    norms = torch.linalg.vector_norm(gradient, dim=1)
    return gradient, norms, stacked_adam.Scales.of(norms, steps, rates, clips)


class Operations(NamedTuple):
    example_keys: Callable[..., Tensor] = example_keys
    inputs: Callable[..., tuple[Tensor, ...]] = inputs
    standard_normal: Callable[..., Tensor] = standard_normal
    network: Callable[..., Tensor] = networks.run
    posterior: Callable[..., tuple[Tensor, Tensor]] = recurrence.posterior
    nll: Callable[..., Tensor] = nll
    adam_update: Callable[..., None] = stacked_adam.update
    head_nll: Callable[..., Tensor] = head_nll
    joined_gradient: Callable[..., tuple[Tensor, Tensor, stacked_adam.Scales]] = joined_gradient


PLAIN = Operations()
