"""Which parameters move a trial's standing, each with a test.

Importances from a forest always sum to 1, and so name a culprit even in pure noise. A Kruskal-Wallis test does not.
"""

from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Chart, Finding, Table
from medsweep.pages.charts import MAIN, MUTED
from medsweep.pages.significance import ALPHA, holm
from medsweep.report.parameters import Parameter, Standings

FEWEST_TRIALS = 10
_MOST_BINS, _TRIALS_IN_A_BIN = 5, 6


@dataclass(frozen=True)
class Effect:
    share: float  # of the variance of the standings, less what chance would explain
    p: float

    @property
    def mattered(self) -> bool:
        return self.p < ALPHA


def effects(parameters: list[Parameter], ranked: Standings) -> dict[str, Effect]:
    """By name, largest first. Empty if there are too few trials to tell."""
    if len(ranked) < FEWEST_TRIALS:
        return {}
    tests = {parameter.name: _test(parameter, parameter.among(ranked)) for parameter in parameters}
    adjusted = holm([effect.p for effect in tests.values()])
    found = {name: Effect(effect.share, p) for (name, effect), p in zip(tests.items(), adjusted, strict=True)}
    return dict(sorted(found.items(), key=lambda item: -item[1].share))


def _test(parameter: Parameter, ranked: Standings) -> Effect:
    column, standing = parameter.column(ranked), pd.Series([standing for _, standing in ranked])
    bins = min(_MOST_BINS, max(2, len(column) // _TRIALS_IN_A_BIN))
    if column.dtype != float and column.nunique() > _MOST_BINS and pd.api.types.is_numeric_dtype(column.cat.categories):
        column = column.astype(float)  # a long list of numbers is a range
    if column.dtype == float and column.nunique() > bins:
        column = pd.qcut(column, bins, duplicates="drop")
    groups = [group for _, group in standing.groupby(column, observed=True)]
    if not 1 < len(groups) < len(standing) or standing.nunique() < 2:
        return Effect(0.0, 1.0)
    statistic, p = stats.kruskal(*groups)
    return Effect(max(0.0, float(statistic - len(groups) + 1) / (len(standing) - len(groups))), float(p))


def section(state: SweepState, parameters: list[Parameter], found: dict[str, Effect]) -> list[Block]:
    if not parameters:
        return []
    if not found:
        return [Finding(f"It takes {FEWEST_TRIALS} scored trials to tell, and this sweep has fewer.")]
    mattered = [name for name, effect in found.items() if effect.mattered]
    answer = (
        f"Mattered by more than chance: {', '.join(mattered)}."
        if mattered
        else "No parameter's effect is more than chance."
    )
    method = (
        "Trials stand in order of the rung that they reached, and then of their score at it. The share is how much of "
        "that order one parameter explains alone, so it misses an effect that only shows in combination. "
        "p is from a Kruskal-Wallis test, with Holm's correction."
    )
    if any(parameter.conditions for parameter in parameters):
        method += " A conditional parameter is judged among the trials that it applies to."
    rows = [[name, effect.share, effect.p] for name, effect in found.items()]
    blocks: list[Block] = [Finding(answer)]
    if state.created.identity["search"] != "random":
        blocks.append("This searcher draws near its best trials, so a parameter can seem to matter by keeping company.")
    return [
        *blocks,
        Chart("importances", "Grey bars are within chance.", partial(_draw, found), 0.8 + 0.28 * len(found)),
        Table("importances", method, ["parameter", "share", "p"], rows),  # type: ignore[arg-type]
    ]


def _draw(found: dict[str, Effect], figure: Figure) -> None:
    axes = figure.subplots()
    colours = [MAIN if effect.mattered else MUTED for effect in found.values()]
    axes.barh(list(found), [effect.share for effect in found.values()], color=colours)
    axes.invert_yaxis()
    axes.set(xlim=(0, 1), xlabel="share of the trials' order that it explains")
