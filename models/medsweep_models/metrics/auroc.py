import torch
from torch import Tensor


def auroc(risk: Tensor, positive: Tensor) -> Tensor:
    """P(a positive's risk > a negative's) + P(a tie) / 2. (..., cases) -> (...)."""
    negatives = risk.masked_fill(positive, torch.inf).sort().values
    below = torch.searchsorted(negatives, risk) + torch.searchsorted(negatives, risk, right=True)
    return (below * positive).sum(-1).double() / (2 * positive.sum(-1) * (~positive).sum(-1))
