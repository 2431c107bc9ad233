import torch
from torch import Tensor

_BETAS = (0.9, 0.999)
_EPSILON = 1e-8


def clipped_adam_update(
    weights: Tensor, gradient: Tensor, moments: tuple[Tensor, Tensor], steps: Tensor, rates: Tensor, clips: Tensor
) -> Tensor:
    """`clip_grad_norm_` and `Adam.step`, in place, with each slot's own step count, rate and clip.

    Weights, gradient and moments are (K, parameters); the rest, and the returned gradient norms, are (K,).
    """
    first, second = moments
    norms = torch.linalg.vector_norm(gradient, dim=1)
    gradient = gradient * (clips / (norms + 1e-6)).clamp(max=1)[:, None]
    first.lerp_(gradient, 1 - _BETAS[0])
    second.mul_(_BETAS[1]).addcmul_(gradient, gradient, value=1 - _BETAS[1])
    steps.add_(1)
    first_debias, second_debias = ((1 - beta ** steps.double()).float()[:, None] for beta in _BETAS)
    denominator = second.sqrt().div_(second_debias.sqrt()).add_(_EPSILON)
    weights.addcmul_(first / denominator, rates[:, None] / first_debias, value=-1)
    return norms
