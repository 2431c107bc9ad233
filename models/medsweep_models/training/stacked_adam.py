"""`clip_grad_norm_` and `Adam.step`, with each slot's own step count, rate and clip."""

from typing import NamedTuple

from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class Scales(NamedTuple):
    """Each is (K,)."""

    gradient: Tensor  # under 1 where it is clipped
    step: Tensor  # the rate, with the first moment's correction for bias
    root_debias: Tensor  # of the second moment

    @classmethod
    def of(cls, norms: Tensor, steps: Tensor, rates: Tensor, clips: Tensor) -> "Scales":
        first_debias, second_debias = ((1 - beta ** steps.double()).float() for beta in BETAS)
        return cls((clips / (norms + 1e-6)).clamp(max=1), rates / first_debias, second_debias.sqrt())


def update(weights: Tensor, first: Tensor, second: Tensor, gradient: Tensor, scales: Scales) -> None:
    """In place. The weights, their two moments and their gradient are (K, parameters)."""
    gradient = gradient * scales.gradient[:, None]
    first.lerp_(gradient, 1 - BETAS[0])
    second.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
    denominator = second.sqrt().div_(scales.root_debias[:, None]).add_(EPSILON)
    weights.addcmul_(first / denominator, scales.step[:, None], value=-1)
