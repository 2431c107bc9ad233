import torch
from torch import Tensor


def average_precision(risk: Tensor, positive: Tensor) -> Tensor:
    """The mean, over positives, of the precision at that case's risk. (..., cases) -> (...)."""
    cases = risk.shape[-1]
    flagged = cases - torch.searchsorted(risk.sort().values, risk)
    hits = cases - torch.searchsorted(risk.masked_fill(~positive, -torch.inf).sort().values, risk)
    return (hits.double() / flagged * positive).sum(-1) / positive.sum(-1)
