"""Linear probes for many models at once, on their device. Features are standardised, and a constant one gets no weight.

Each takes (models, n, features), (n,) and (models, m, features), and gives (models, m) in float64. A model with a
non-finite feature gets NaN, and leaves the rest alone.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

SHARPNESS = 4  # `probe_numbers`' loss is all but the absolute error, beyond 1 / SHARPNESS of the labels' spread

_MAX_ITERATIONS = 50
_TOLERANCE = 1e-7
_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)


def probe_log_odds(fit: Tensor, positive: Tensor, query: Tensor) -> Tensor:
    """Minimises Σ_n ln(1 + exp(-y_n (w·x_n + b))) + |w|² / 2, as scikit-learn's `LogisticRegression(C=1)` does."""
    return _probe(fit, positive.double(), fit.new_zeros(len(positive), dtype=torch.float64), query)


def probe_numbers(fit: Tensor, labels: Tensor, query: Tensor) -> Tensor:
    """A smooth median regression, since the score is the absolute error and clinical values have long tails.

    It minimises Σ_n ln cosh((w·x_n + b - u_n) / 2) + |w|² / 2, where u is the label less its median, in units of its
    mean absolute deviation / SHARPNESS. That is the logistic loss with a target of 1/2 and an offset of -u.
    """
    median = (labels := labels.double()).median()
    unit = (labels - median).abs().mean().clamp(min=1e-30) / SHARPNESS
    return median + unit * _probe(fit, torch.full_like(labels, 0.5), (median - labels) / unit, query)


def _probe(fit: Tensor, target: Tensor, offset: Tensor, query: Tensor) -> Tensor:
    broken = ~(fit.isfinite().flatten(1).all(1) & query.isfinite().flatten(1).all(1))
    fit, query = (features.double().masked_fill(broken[:, None, None], 0) for features in (fit, query))
    std, mean = torch.std_mean(fit, dim=1, correction=0, keepdim=True)
    std = torch.where(std > 1e-12 * mean.abs(), std, 1)
    fit, query = (F.pad((features - mean) / std, (0, 1), value=1) for features in (fit, query))
    weights = _newton(fit, target[:, None], offset[:, None])
    return (query @ weights)[..., 0].masked_fill(broken[:, None], torch.nan)


def _newton(design: Tensor, target: Tensor, offset: Tensor) -> Tensor:
    models, _, width = design.shape
    penalty = design.new_ones(width, 1)
    penalty[-1] = 0  # the intercept
    lengths = design.new_tensor(_STEP_LENGTHS)
    weights = design.new_zeros(models, width, 1)
    for _ in range(_MAX_ITERATIONS):
        probability = (design @ weights + offset).sigmoid()
        gradient = design.mT @ (probability - target) + penalty * weights
        curvature = design.mT @ (design * (probability * (1 - probability))) + torch.diag(penalty[:, 0] + 1e-12)
        step = torch.cholesky_solve(gradient, torch.linalg.cholesky(curvature))
        if (gradient * step).sum(1).max() < _TOLERANCE:
            return weights - step
        # A full step can overshoot on heavy-tailed features, so each model takes its best length.
        candidates = weights - step * lengths
        log_odds = design @ candidates + offset
        cost = (F.softplus(log_odds) - target * log_odds).sum(1) + (penalty * candidates**2).sum(1) / 2
        weights = weights - step * lengths[cost.argmin(1)][:, None, None]
    return weights
