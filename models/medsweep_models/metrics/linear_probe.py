"""Linear probes for many models at once, on their device. Features are standardised, and a constant one gets no weight.

Each takes (models, n, features), (n,) and (models, m, features), and gives (models, m) in float64. A model with a
non-finite feature gets NaN, and leaves the rest alone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

PENALTIES = (10_000, 3000, 1000, 300, 100, 30, 10, 3, 1)  # those that are tried, where one is tuned
SHARPNESS = 4  # `probe_numbers`' loss is all but the absolute error, beyond 1 / SHARPNESS of the labels' spread

_MAX_ITERATIONS = 50
_TOLERANCE, _PATH_TOLERANCE = 1e-7, 0.1  # of the loss that is left to gain, before a last step
_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)


def probe_log_odds(fit: Tensor, positive: Tensor, query: Tensor, penalty: float = 1) -> Tensor:
    """Minimises Σ_n ln(1 + exp(-y_n (w·x_n + b))) + λ|w|² / 2: scikit-learn's `LogisticRegression(C=1 / λ)`."""
    return _probe(fit, Targets.of_events(positive), query, penalty)


def probe_numbers(fit: Tensor, labels: Tensor, query: Tensor, penalty: float = 1) -> Tensor:
    """A smooth median regression, since the score is the absolute error and clinical values have long tails."""
    return _probe(fit, Targets.of_numbers(labels), query, penalty)


class Targets(NamedTuple):
    """Labels in the form of one loss: ln(1 + exp(o)) - target·o, where o = w·x + b + offset.

    For a number, the target is 1/2 and the offset -u, which makes it ln cosh((w·x + b - u) / 2). Here u is the label
    less `centre`, in `unit`s.
    """

    target: Tensor
    offset: Tensor
    centre: float = 0
    unit: float = 1

    @classmethod
    def of_events(cls, positive: Tensor) -> "Targets":
        return cls(positive.double(), torch.zeros_like(positive, dtype=torch.float64))

    @classmethod
    def of_numbers(cls, labels: Tensor) -> "Targets":
        """From their median, in units of their mean absolute deviation / SHARPNESS."""
        median = (labels := labels.double()).median().item()
        unit = max((labels - median).abs().mean().item(), 1e-30) / SHARPNESS
        return cls(torch.full_like(labels, 0.5), (median - labels) / unit, median, unit)


def along_penalties(features: Tensor, targets: Targets, penalties: Sequence[float]) -> Iterator[tuple[Tensor, Tensor]]:
    """For one model's standardised (n, features), each penalty's weights and intercept in the labels' units.

    Each fit starts from the last, so the strongest penalty should come first.
    """
    design = F.pad(features.double(), (0, 1), value=1)[None]
    weights = None
    for penalty in penalties:
        weights = _newton(design, targets, penalty, weights, _PATH_TOLERANCE)
        yield targets.unit * weights[0, :-1, 0], targets.centre + targets.unit * weights[0, -1, 0]


def standardised(fit: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
    """Both by the mean and deviation of `fit`: (..., n, features) and (..., m, features)."""
    std, mean = torch.std_mean(fit, dim=-2, correction=0, keepdim=True)
    std = torch.where(std > 1e-12 * mean.abs(), std, 1)
    return (fit - mean) / std, (query - mean) / std


def _probe(fit: Tensor, targets: Targets, query: Tensor, penalty: float) -> Tensor:
    broken = ~(fit.isfinite().flatten(1).all(1) & query.isfinite().flatten(1).all(1))
    fit, query = (features.double().masked_fill(broken[:, None, None], 0) for features in (fit, query))
    fit, query = (F.pad(features, (0, 1), value=1) for features in standardised(fit, query))
    outputs = (query @ _newton(fit, targets, penalty))[..., 0].masked_fill(broken[:, None], torch.nan)
    return targets.centre + targets.unit * outputs


def _newton(
    design: Tensor, targets: Targets, strength: float, start: Tensor | None = None, tolerance: float = _TOLERANCE
) -> Tensor:
    (models, _, width), target, offset = design.shape, targets.target[:, None], targets.offset[:, None]
    penalty = design.new_full((width, 1), strength)
    penalty[-1] = 0  # the intercept
    lengths = design.new_tensor(_STEP_LENGTHS)
    weights = design.new_zeros(models, width, 1) if start is None else start
    for _ in range(_MAX_ITERATIONS):
        probability = (design @ weights + offset).sigmoid()
        gradient = design.mT @ (probability - target) + penalty * weights
        curvature = design.mT @ (design * (probability * (1 - probability))) + torch.diag(penalty[:, 0] + 1e-12)
        step = torch.cholesky_solve(gradient, torch.linalg.cholesky(curvature))
        if (gradient * step).sum(1).max() < tolerance:
            return weights - step
        # A full step can overshoot on heavy-tailed features, so each model takes its best length.
        candidates = weights - step * lengths
        log_odds = design @ candidates + offset
        cost = (F.softplus(log_odds) - target * log_odds).sum(1) + (penalty * candidates**2).sum(1) / 2
        weights = weights - step * lengths[cost.argmin(1)][:, None, None]
    return weights
