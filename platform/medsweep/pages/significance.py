"""Telling a difference from noise: the one test that reports and comparisons use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev, variance

from scipy.optimize import brentq
from scipy.special import stdtrit

ALPHA = 0.05
SHOWN, NOT_SHOWN, BEHIND = "shown", "not shown", "behind"

_LEAST_P = 1e-15


@dataclass(frozen=True)
class Difference:
    """A difference of means, with its 95% interval and two-sided p, or else with `why_no_p`."""

    mean: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    why_no_p: str | None = None


def spread(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 and math.isfinite(sum(values)) else None


def welch(
    ours: Sequence[float],
    theirs: Sequence[float],
    patient_error: float | None = None,
    patient_degrees: float | None = None,
    why_no_patient_error: str | None = None,
    *,
    theirs_is_seeded: bool = True,
) -> Difference:
    """Welch's t-test between two methods' seeds, with the noise over patients (a `PairedError`'s fields) added.

    The margin is √(seeds' margin² + patients' margin²), each from its own t distribution. Pooling their degrees of
    freedom would trust a few seeds whenever they happen to agree. p is the level at which the interval reaches zero.
    """
    mean = fmean(ours) - fmean(theirs)
    if not math.isfinite(mean):
        return Difference(mean, why_no_p="the score is undefined on this split")
    seeded = [ours, theirs] if theirs_is_seeded else [ours]
    if min(map(len, seeded)) < 2:
        return Difference(mean, why_no_p="one seed cannot show the noise over seeds")
    if why_no_patient_error:
        return Difference(mean, why_no_p=why_no_patient_error)

    errors = []  # each with its degrees of freedom
    parts = [(variance(seeds) / len(seeds), len(seeds) - 1) for seeds in seeded]
    if total := sum(part for part, _ in parts):
        errors.append((math.sqrt(total), 1 / sum((part / total) ** 2 / degrees for part, degrees in parts)))
    if patient_error:
        errors.append((patient_error, patient_degrees or math.inf))

    def margin(level: float) -> float:
        return math.hypot(*(error * stdtrit(degrees, level / 2) for error, degrees in errors))

    if margin(1) >= abs(mean):
        p = 1.0
    elif margin(_LEAST_P) <= abs(mean):
        p = _LEAST_P
    else:
        p = math.exp(brentq(lambda log_p: margin(math.exp(log_p)) - abs(mean), math.log(_LEAST_P), 0))
    return Difference(mean, mean - margin(ALPHA), mean + margin(ALPHA), p)


def verdict(lead: float, p: float | None) -> str:
    return NOT_SHOWN if p is None or p >= ALPHA else SHOWN if lead > 0 else BEHIND


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, largest = [0.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = largest = min(1.0, max(largest, (len(p_values) - rank) * p_values[place]))
    return adjusted


def corrected(differences: Sequence[Difference]) -> list[float | None]:
    """Holm's correction, over those that have a p."""
    adjusted = iter(holm([found.p for found in differences if found.p is not None]))
    return [None if found.p is None else next(adjusted) for found in differences]
