"""With raw_units: a user's network as its registered model runs it, which is without looking ahead."""

import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_models.own.inputs import Inputs, Network, batch_shape, leaves, mapped
from medsweep_models.own.seeding import seeded

_PREFIXES_AT_ONCE = 128
_ROUNDING = 1e-5


def steps_of(windows: Inputs) -> int:
    if not (lengths := [one.shape[1] for one in leaves(windows) if one.ndim == 3]):
        raise InputError(
            "With raw_units, the network must take windows of (N, steps, variables). "
            f"This one takes {batch_shape(windows)}."
        )
    return lengths[0]


def is_for_each_step(outputs: Tensor, steps: int) -> bool:
    return outputs.ndim == 3 or (outputs.shape[1:] == (steps,) and steps > 1)


@torch.no_grad()
def causal(network: Network, windows: Inputs) -> Network:
    """Step t of the result is the network's output at t, when the window's later steps are zero.

    That takes a pass for each step. A network that never looks ahead, as tried on `windows` and on random ones, gives
    the same in one pass, and is returned as it is. So is one that gives a single output for a window.
    """
    steps, device = steps_of(windows), leaves(windows)[0].device
    with seeded(device, 0):
        tried = mapped(lambda one: torch.cat([one, _two_at_random(one)]), windows)
        outputs = network(tried)
    _require_outputs(tried, outputs, steps)
    _require_stays_apart(network, tried, device)
    if not is_for_each_step(outputs, steps):
        return network

    def step_by_step(windows: Inputs) -> Tensor:
        return torch.stack([network(_up_to(windows, step))[:, step] for step in range(steps)], dim=1)

    at_their_ends = []
    for ends in torch.arange(steps, device=device).split(max(1, _PREFIXES_AT_ONCE // len(outputs))):
        rows, last = torch.cartesian_prod(torch.arange(len(outputs), device=device), ends).unbind(1)
        prefixes = _up_to(mapped(lambda one, rows=rows: one[rows], tried), last[:, None, None])  # type: ignore[misc]
        at_their_ends.append(network(prefixes)[torch.arange(len(rows)), last].unflatten(0, (len(outputs), -1)))
    return network if _agree(torch.cat(at_their_ends, dim=1), outputs) else step_by_step


def _two_at_random(like: Tensor) -> Tensor:
    noise = torch.randn(2, *like.shape[1:], device=like.device)
    return noise if like.is_floating_point() else (noise > 0).to(like.dtype)


def _up_to(windows: Inputs, last: int | Tensor) -> Inputs:
    def cut(one: Tensor) -> Tensor:
        return one * (torch.arange(one.shape[1], device=one.device)[:, None] <= last) if one.ndim == 3 else one

    return mapped(cut, windows)


def _require_outputs(windows: Inputs, outputs: object, steps: int) -> None:
    fits = isinstance(outputs, Tensor) and outputs.shape[:1] == leaves(windows)[0].shape[:1]
    if not (fits and isinstance(outputs, Tensor) and (outputs.ndim < 3 or outputs.shape[1:-1] == (steps,))):
        raise InputError(
            "With raw_units, the network must give (N,) or (N, outputs) for a stay, or else (N, steps) or (N, steps, "
            f"outputs). For {len(leaves(windows)[0])} stays of {batch_shape(windows)}, this one gives "
            f"{tuple(outputs.shape) if isinstance(outputs, Tensor) else 'no tensor'}."
        )


def _require_stays_apart(network: Network, windows: Inputs, device: torch.device) -> None:
    """A batch holds later windows of the same stay."""

    def first_beside(other: int) -> Tensor:
        with seeded(device, 0):
            return network(mapped(lambda one: one[[other, 0, other]], windows))[1]

    outputs = [first_beside(-2), first_beside(-1)]
    if all(output.isfinite().all() for output in outputs) and not _agree(*outputs):
        raise InputError(
            "With raw_units, a window's output must not depend on the rest of its batch, and this network's does. "
            "An LSTM, GRU or attention layer needs batch_first=True, and batch norm needs its running statistics."
        )


def _agree(first: Tensor, second: Tensor) -> bool:
    """Up to the rounding that differs between batch sizes."""
    return bool((first - second).abs().max() <= _ROUNDING * second.abs().max().clamp(min=0.1))
