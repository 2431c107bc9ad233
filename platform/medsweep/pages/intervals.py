"""Scores with their intervals, one under another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from textwrap import shorten

from matplotlib.figure import Figure

from medsweep.pages.blocks import Chart
from medsweep.pages.charts import ACCENT, MAIN, MUTED
from medsweep.pages.tables import with_interval


@dataclass(frozen=True)
class Estimate:
    label: str
    seeds: Sequence[float]
    interval: Sequence[float] | None
    stands_out: bool = False


def interval_chart(name: str, caption: str, measure: str, estimates: Sequence[Estimate]) -> Chart:
    return Chart(name, caption, partial(_draw, measure, estimates), 0.8 + 0.36 * len(estimates))


def _draw(measure: str, estimates: Sequence[Estimate], figure: Figure) -> None:
    axes, places = figure.subplots(), range(len(estimates))
    axes.axvline(fmean(estimates[0].seeds), color=MUTED, linewidth=0.8, linestyle="--")
    for place, estimate in enumerate(estimates):
        colour = ACCENT if estimate.stands_out else MAIN
        if estimate.interval:
            axes.hlines(place, estimate.interval[0], estimate.interval[1], color=colour, linewidth=2)
        axes.plot(estimate.seeds, [place] * len(estimate.seeds), "|", color="black", markersize=11)
        axes.plot(fmean(estimate.seeds), place, "o", color=colour)
    axes.set_yticks(places, [shorten(estimate.label, 50, placeholder="...") for estimate in estimates])
    axes.set(xlabel=measure, ylim=(len(estimates) - 0.5, -0.5))
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(places, [with_interval(fmean(one.seeds), one.interval) for one in estimates])
    figures.tick_params(length=0)
    figures.spines[:].set_visible(False)
