"""Whether risks mean what they say. Each takes log-odds and events of (..., cases), and gives (...)."""

from torch import Tensor

_MAX_ITERATIONS, _TOLERANCE = 30, 1e-6


def brier(log_odds: Tensor, events: Tensor) -> Tensor:
    return (log_odds.sigmoid() - events.double()).square().mean(-1)


def observed_over_expected(log_odds: Tensor, events: Tensor) -> Tensor:
    return events.sum(-1) / log_odds.sigmoid().sum(-1)


def calibration_slope(log_odds: Tensor, events: Tensor) -> Tensor:
    """b in the logistic regression P(event) = sigmoid(a + b·log-odds). Under 1, the risks are too extreme.

    NaN where there is no maximum, as when the log-odds part the events from the rest.
    """
    x, y = log_odds.double() - log_odds.mean(-1, keepdim=True), events.double()
    a = y.mean(-1, keepdim=True).logit()
    b = a * 0
    for _ in range(_MAX_ITERATIONS):
        risk = (a + b * x).sigmoid_()
        error, weight = y - risk, risk * (1 - risk)
        g, gx, h, hx, hxx = (t.sum(-1, keepdim=True) for t in (error, error * x, weight, weight * x, weight * x * x))
        step = (h * gx - hx * g) / (h * hxx - hx * hx)
        a, b = a + (g - hx * step) / h, b + step
        if not (step.abs() > _TOLERANCE).any():
            break
    return b.masked_fill(~(step.abs() <= _TOLERANCE), float("nan"))[..., 0]
