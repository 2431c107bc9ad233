"""The parts of a stack's step that a GPU replaces with the kernels in `fused/`. Here they are in plain PyTorch."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import time_padding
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


class Operations(NamedTuple):
    example_keys: Callable[..., Tensor] = example_keys
    inputs: Callable[..., tuple[Tensor, ...]] = inputs
    standard_normal: Callable[..., Tensor] = standard_normal
    network: Callable[..., Tensor] = networks.run
    posterior: Callable[..., tuple[Tensor, Tensor]] = recurrence.posterior
    nll: Callable[..., Tensor] = nll
    adam_update: Callable[..., None] = stacked_adam.update


PLAIN = Operations()
