"""When a stay's outcome is predicted, where no publisher has said."""

from typing import NamedTuple

import pandas as pd

PROBE_HOURS = 24

_CUT_MEDIAN = 0.8  # of the longest stay. Stays that end by themselves have a long tail.
_NEARLY_WHOLE, _NEARLY_ALL, _A_FEW = 0.75, 0.9, 0.25
_BUT_STRAYS = 0.98  # a few stays may have a row after the cut
_BY_CHANCE = 0.01  # a p-value


class PredictionTime(NamedTuple):
    steps: int
    guaranteed: int = 1  # the steps that every stay is taken to last
    note: str = ""


def prediction_time(steps: pd.Series, labels: pd.Series, step_minutes: int) -> PredictionTime:
    """After a day, or half the median stay. A cohort that was cut at a set time is used whole.

    `steps` is each stay's length, and `labels` are those of an outcome for each stay.
    """
    longest = int(steps.quantile(_BUT_STRAYS, interpolation="higher"))
    median, labels = int(steps.median()), labels.reindex(steps.index).dropna()
    usual = PredictionTime(max(1, min(PROBE_HOURS * 60 // step_minutes, median // 2)))
    if labels.empty or median < _CUT_MEDIAN * longest or longest < 2:
        return usual
    # A few stays have a row at the very moment of the cut, which starts another step.
    whole = longest - int((steps >= longest).mean() < _A_FEW)
    if (steps >= _NEARLY_WHOLE * whole).mean() >= _NEARLY_ALL and not _is_telling(steps[labels.index], labels):
        return PredictionTime(whole, whole, f"The stays were cut at {whole:,} steps, and all of those are used.")
    if labels.isin([0, 1]).all() and (steps[labels.index] >= median).groupby(labels).mean().min() < 0.5:
        return usual  # most events are over by the cut
    note = f"The stays were cut at {whole:,} steps, but some end earlier, which could give their outcome away."
    return PredictionTime(max(1, median - 1), note=note)


def _is_telling(steps: pd.Series, labels: pd.Series) -> bool:
    from scipy.stats import kendalltau

    return steps.nunique() > 1 and labels.nunique() > 1 and kendalltau(steps, labels).pvalue < _BY_CHANCE
