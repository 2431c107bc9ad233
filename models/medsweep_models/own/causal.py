"""With raw_units: a user's network as its registered model runs it, which is without looking ahead."""

from collections.abc import Callable

import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_models.own.noise import seeded

Network = Callable[[Tensor], Tensor]

_PREFIXES_AT_ONCE = 128
_ROUNDING = 1e-5


@torch.no_grad()
def causal(network: Network, windows: Tensor, variables: int) -> Network:
    """Step t of the result is the network's output at t, when the window's later steps are zero.

    That takes a pass for each step. A network that never looks ahead, as tried on a few of `windows` and on random
    ones, gives the same in one pass, and is returned as it is.
    """
    with seeded(windows.device, 0):
        tried = torch.cat([windows[:2], torch.randn(2, *windows.shape[1:], device=windows.device)])
        outputs = network(tried)
    _require_an_output_for_each_step(tried, outputs, variables)
    _require_stays_apart(network, tried)

    def step_by_step(windows: Tensor) -> Tensor:
        seen, outputs = torch.zeros_like(windows), []
        for step in range(windows.shape[1]):
            seen[:, step] = windows[:, step]
            outputs.append(network(seen.clone())[:, step])
        return torch.stack(outputs, dim=1)

    steps = torch.arange(tried.shape[1], device=tried.device)
    prefixes = torch.where((steps <= steps[:, None])[:, None, :, None], tried, 0)  # (steps, 4, steps, variables)
    of_prefixes = torch.cat([network(batch) for batch in prefixes.flatten(0, 1).split(_PREFIXES_AT_ONCE)])
    at_their_ends = of_prefixes.unflatten(0, (len(steps), -1))[steps, :, steps].transpose(0, 1)
    return network if _agree(at_their_ends, outputs) else step_by_step


def _require_an_output_for_each_step(windows: Tensor, outputs: object, variables: int) -> None:
    gives = batch_shape(outputs) if isinstance(outputs, Tensor) else "no tensor"
    fits = isinstance(outputs, Tensor) and outputs.ndim == 3 and outputs.shape[:2] == windows.shape[:2]
    if not fits or windows.shape[2:] != (variables,):
        raise InputError(
            f"With raw_units, the network must take (N, steps, {variables}) and give (N, steps, outputs). "
            f"This one takes {batch_shape(windows)} and gives {gives}."
        )


def _require_stays_apart(network: Network, windows: Tensor) -> None:
    """A batch holds later windows of the same stay."""
    outputs = []
    for other in windows[-2:]:
        with seeded(windows.device, 0):
            outputs.append(network(torch.stack([windows[0], other]))[0])
    if all(output.isfinite().all() for output in outputs) and not _agree(*outputs):
        raise InputError(
            "With raw_units, a window's output must not depend on the rest of its batch, and this network's does. "
            "An LSTM, GRU or attention layer needs batch_first=True, and batch norm needs its running statistics."
        )


def _agree(first: Tensor, second: Tensor) -> bool:
    """Up to the rounding that differs between batch sizes."""
    return bool((first - second).abs().max() <= _ROUNDING * second.abs().max())


def batch_shape(tensor: Tensor) -> str:
    return f"({', '.join(['N', *map(str, tensor.shape[1:])])})"
