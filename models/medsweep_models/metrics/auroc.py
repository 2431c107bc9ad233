import numpy as np
import torch
from torch import Tensor


def auroc(risk: Tensor, positive: Tensor) -> Tensor:
    """P(a positive's risk > a negative's) + P(a tie) / 2. (..., cases) -> (...)."""
    count = positive.sum(-1, keepdim=True)
    negatives, positives = (_sorted(risk.masked_fill(others, torch.inf)) for others in (positive, ~positive))
    positives = positives[..., : int(count.max())].contiguous()
    below = torch.searchsorted(negatives, positives) + torch.searchsorted(negatives, positives, right=True)
    is_real = torch.arange(positives.shape[-1], device=risk.device) < count
    return (below * is_real).sum(-1).double() / (2 * positive.sum(-1) * (~positive).sum(-1))


def _sorted(values: Tensor) -> Tensor:
    """NumPy sorts several times as fast on a CPU, and a bootstrap does little else."""
    if values.is_cpu and values.dtype != torch.bfloat16:
        return torch.from_numpy(np.sort(values.detach().contiguous().numpy()))
    return values.sort().values
