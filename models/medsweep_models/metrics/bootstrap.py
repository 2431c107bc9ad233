"""From resampled patients to a score's 95% interval, and to the error of a difference between two scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr, stdtrit
from torch import Tensor

from medsweep_models.metrics.resampling import NoResamples, Resamples, resample, statistic_of
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score


class Interval(NamedTuple):
    """Either the two `ends` of a 95% interval, or `why_not`: a clause that holds no id and no patient's value."""

    ends: list[float] | None = None
    why_not: str | None = None


class PairedError(NamedTuple):
    """The standard `error` that the choice of patients gives a difference, and its `degrees` of freedom.

    With no `error`, either the score is not made of patients' values, or `why_not` says what the sample lacks.
    """

    error: float | None = None
    degrees: float | None = None
    why_not: str | None = None


def patient_interval(objective: Objective, seeds: Sequence[Score]) -> list[float] | None:
    """The 95% interval of these models' mean score, over whole patients. None where `interval_of` gives none."""
    return interval_of(resample(objective, seeds)).ends


def estimate_text(objective: Objective, score: Score, unit: str) -> tuple[str, str | None]:
    """Such as 0.856 [0.828, 0.882], and why it has no interval, if so."""
    value, (ends, why_not) = statistic_of(objective)(score.per_patient), interval_of(resample(objective, [score], unit))
    shown = f"{value:.3f}" if value.isfinite() else "undefined"
    return shown + (" [{:.3f}, {:.3f}]".format(*ends) if ends else ""), why_not


def interval_of(resamples: Resamples | NoResamples) -> Interval:
    """Efron's BCa interval of the mean over seeds, with two changes for small samples.

    Its ends are the resamples' quantiles at Φ(a + (a ± t) / (1 − a (a ± t))), where the acceleration a is the
    jackknife's. Student's t, widened, stands for the normal 1.96. And a stands for the bias correction, as it does
    for a mean: ties within resamples inflate the usual estimate for rank statistics.
    """
    if isinstance(resamples, NoResamples):
        return Interval(why_not=resamples.reason)
    means, influence = resamples.scores.mean(0), resamples.influence
    a = (influence.pow(3).sum() / influence.square().sum() ** 1.5 / 6).nan_to_num(0, 0, 0).item()
    t = stdtrit(resamples.degrees, 0.975) * resamples.widening
    levels = [ndtr(a + z / (1 - a * z)) for z in (a - t, a + t)]
    low, high = np.quantile(means[means.isfinite()].numpy(), levels, method="weibull").tolist()
    if math.isclose(low, high):
        return Interval(why_not="nearly every resample has the same score, so they cannot show its noise")
    return Interval([low, high])


def paired_error(first: Resamples | NoResamples, second: Resamples | NoResamples) -> PairedError:
    """What patients add to the noise of a difference between two means over seeds, beyond the seeds' own spread.

    Seeds disagree on single patients. That noise is in the spread of their scores too, so it is taken out here.
    """
    for side in (first, second):
        if isinstance(side, NoResamples) and side.per_patient:
            return PairedError(why_not=side.reason)
    sides = [side for side in (first, second) if isinstance(side, Resamples)]
    if not sides:
        return PairedError()
    defined = torch.cat([side.scores for side in sides]).isfinite().all(0)
    scores = [side.scores[:, defined] for side in sides]
    differences = scores[0].mean(0) - sum(other.mean(0) for other in scores[1:])
    variance = max(0.0, differences.var().item() - sum(map(_variance_among_seeds, scores)))
    smaller = min(sides, key=lambda side: side.degrees)
    return PairedError(math.sqrt(variance) * smaller.widening, smaller.degrees)


def _variance_among_seeds(scores: Tensor) -> float:
    """The part of the variance of the mean over seeds that comes from their disagreeing on single patients."""
    seeds = len(scores)
    return (scores - scores.mean(0)).var(1).sum().item() / (seeds * (seeds - 1)) if seeds > 1 else 0.0
