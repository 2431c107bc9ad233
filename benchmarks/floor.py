"""The least time that a trial-step could take on a device, from its operations and its bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import alternate
from medsweep_models import Trial
from medsweep_models.dgpvae import Config

_MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}
_COPIED_BYTES = 2**28
# Adam reads the weight, its gradient and two moments, and writes three back. The backward pass writes the gradient.
_PASSES_OVER_A_WEIGHT = 8
# It is written, read by the next layer and read again backward, and its gradient is written and read.
_PASSES_OVER_AN_ACTIVATION = 5


@dataclass(frozen=True)
class Work:
    operations: int
    bytes: int


def trial_step(config: Config, variables: int, window: int, dtype: torch.dtype) -> Work:
    """DGP-VAE's layers, with the convolution folded into the first as the pack has it. The posterior is free.

    A layer has a product forward and two backward, but the first needs no gradient of its input.
    """
    encoder = [variables * config.conv_width, *config.encoder_widths, 3 * config.latent_dim]
    decoder = [config.latent_dim, *config.decoder_widths, variables]
    layers = [*pairwise(encoder), *pairwise(decoder)]
    weights, rows = [inputs * outputs for inputs, outputs in layers], config.batch_size * window
    activations = rows * sum(outputs for _, outputs in layers)
    return Work(2 * rows * (3 * sum(weights) - weights[0]), _bytes(activations, sum(weights), dtype))


def counted_step(trial: Trial, dtype: torch.dtype) -> Work:
    """The products and convolutions of any plain trial, counted as it makes a step. All else is free."""
    activations = []

    def count(module: nn.Module, inputs: object, output: Tensor) -> None:
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
            activations.append(output.numel())

    with nn.modules.module.register_module_forward_hook(count), FlopCounterMode(display=False) as counter:
        trial.step()
    weights = sum(moment.numel() for name, moment in trial.state().items() if "exp_avg." in name)
    return Work(counter.get_total_flops(), _bytes(sum(activations), weights, dtype))


def _bytes(activations: int, weights: int, dtype: torch.dtype) -> int:
    return _PASSES_OVER_AN_ACTIVATION * activations * dtype.itemsize + _PASSES_OVER_A_WEIGHT * 4 * weights


def in_a_second(device: torch.device, dtype: torch.dtype) -> Work:
    """Measured, from a large product and a large copy."""
    side = _MATRIX_SIDE[device.type]
    matrix = torch.randn(side, side, device=device).to(dtype)
    source, target = torch.ones(2, _COPIED_BYTES, dtype=torch.uint8, device=device)
    jobs = {"copy": lambda: target.copy_(source), "product": lambda: matrix @ matrix}
    if device.type == "cpu" and dtype == torch.float32 and torch.backends.mkldnn.is_available():
        blocked = matrix.to_mkldnn()  # on an AMD CPU, oneDNN is twice as fast as PyTorch's own choice of MKL
        jobs["oneDNN's product"] = lambda: nn.functional.linear(blocked, blocked)
    copy, *products = map(min, alternate(jobs, 5, device).values())
    return Work(int(2 * side**3 / min(products)), int(2 * _COPIED_BYTES / copy))


def floor_seconds(step: Work, second: Work, device: torch.device) -> float:
    """A CPU's cache holds a step's activations, so only its operations bound it."""
    return max(step.operations / second.operations, step.bytes / second.bytes * (device.type == "cuda"))


def report(step: Work, milliseconds: Sequence[float], device: torch.device, dtype: torch.dtype) -> dict[str, float]:
    """Prints the floor beside the fast path's times."""
    second = in_a_second(device, dtype)
    least = 1000 * floor_seconds(step, second, device)
    ratio = median(milliseconds) / least
    print(
        f"floor {least:.3g} ms, from {step.operations / 1e9:.3g} GFLOP at {second.operations / 1e9:,.0f} a second and "
        f"{step.bytes / 1e6:,.1f} MB at {second.bytes / 1e6:,.0f}; the step takes {ratio:.2f}× that"
    )
    return {"floor_milliseconds": least}
