"""Logistic regression for many models at once, on their device.

Equal to scikit-learn's `StandardScaler` followed by `LogisticRegression(C=1)`: it minimises
Σ_n ln(1 + exp(-y_n (w·x_n + b))) + |w|² / 2 by Newton's method.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_MAX_ITERATIONS = 50
_TOLERANCE = 1e-7
_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)


def probe_log_odds(fit: Tensor, positive: Tensor, query: Tensor) -> Tensor:
    """(models, n, features), (n,), (models, m, features) -> (models, m), in float64.

    A constant feature gets no weight. A model with a non-finite feature gets NaN and leaves the rest alone.
    """
    broken = ~(fit.isfinite().flatten(1).all(1) & query.isfinite().flatten(1).all(1))
    fit, query = (features.double().masked_fill(broken[:, None, None], 0) for features in (fit, query))
    std, mean = torch.std_mean(fit, dim=1, correction=0, keepdim=True)
    std = torch.where(std > 1e-12 * mean.abs(), std, 1)
    fit, query = (F.pad((features - mean) / std, (0, 1), value=1) for features in (fit, query))
    return (query @ _newton(fit, positive.double()[:, None]))[..., 0].masked_fill(broken[:, None], torch.nan)


def _newton(design: Tensor, target: Tensor) -> Tensor:
    models, _, width = design.shape
    penalty = design.new_ones(width, 1)
    penalty[-1] = 0  # the intercept
    lengths = design.new_tensor(_STEP_LENGTHS)
    weights = design.new_zeros(models, width, 1)
    for _ in range(_MAX_ITERATIONS):
        probability = (design @ weights).sigmoid()
        gradient = design.mT @ (probability - target) + penalty * weights
        curvature = design.mT @ (design * (probability * (1 - probability))) + torch.diag(penalty[:, 0] + 1e-12)
        step = torch.cholesky_solve(gradient, torch.linalg.cholesky(curvature))
        if (gradient * step).sum(1).max() < _TOLERANCE:
            return weights - step
        # A full step can overshoot on heavy-tailed features, so each model takes its best length.
        candidates = weights - step * lengths
        log_odds = design @ candidates
        cost = (F.softplus(log_odds) - target * log_odds).sum(1) + (penalty * candidates**2).sum(1) / 2
        weights = weights - step * lengths[cost.argmin(1)][:, None, None]
    return weights
