"""Parallel coordinates, and a slice along each parameter."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Chart
from medsweep.pages.charts import ACCENT, label_log_axis, panels, panels_height
from medsweep.report.parameters import Parameter, Standings
from medsweep.report.rows import setting

_MOST_LINES = 400
_MOST_NAMES_IN_A_ROW = 6
_MOST_LABELS = 8
_MOST_VECTOR_POINTS = 500
_NOT_APPLICABLE = -0.15  # a height below its axis


def charts(state: SweepState, parameters: list[Parameter], ranked: Standings) -> list[Block]:
    scored = [(trial, standing) for trial, standing in ranked if trial.state != "diverged"]
    parameters = [parameter for parameter in parameters if parameter.among(scored)]
    if not parameters or len(scored) < 2:
        return []
    shown = (
        f"{_MOST_LINES} trials, evenly spaced from the best to the worst" if len(ranked) > _MOST_LINES else "Each trial"
    )
    won = state.chosen.candidate if state.chosen else None
    winner = next((place for place, (trial, _) in enumerate(ranked) if trial.id == won), None)
    marked = "the search's best trial" if winner is None else "the winner"
    return [
        Chart(
            "parallel_coordinates",
            f"{shown}. Darker is better, and {marked} is orange.",
            partial(_parallel, parameters, ranked, winner or 0),
            3.4,
        ),
        Chart(
            "slices",
            f"Each trial's last validation {state.objective}. Compare points of one colour: they share a rung.",
            partial(_slices, state, parameters, scored),
            panels_height(len(parameters)),
        ),
    ]


def _parallel(parameters: list[Parameter], ranked: Standings, marked: int, figure: Figure) -> None:
    axes, standing = figure.subplots(), np.array([standing for _, standing in ranked])
    scales = [_scaled(parameter.column(ranked), parameter.is_log) for parameter in parameters]
    scales.append((standing, {0.0: "worst", 1.0: "best"}))
    applies = np.array([[*(parameter.applies_to(trial) for parameter in parameters), True] for trial, _ in ranked])
    heights = np.full(applies.shape, _NOT_APPLICABLE)
    heights.T[applies.T] = np.concatenate([height for height, _ in scales])
    worst_first = np.linspace(len(ranked) - 1, 0, min(len(ranked), _MOST_LINES)).round().astype(int)
    lines = [np.column_stack([np.arange(len(scales)), heights[trial]]) for trial in worst_first]
    shades = colormaps["Blues"](0.15 + 0.85 * standing[worst_first] ** 3)
    axes.add_collection(LineCollection(lines, colors=shades, linewidths=0.9))
    axes.plot(heights[marked], color=ACCENT, linewidth=2.2)
    for place, (_, labels) in enumerate(scales):
        axes.vlines(place, 0, 1, color="black", linewidth=0.8)
        for height, label in (labels if applies[:, place].all() else labels | {_NOT_APPLICABLE: "n/a"}).items():
            axes.text(
                place + 0.03, height, label, va="center", bbox={"fc": "white", "ec": "none", "pad": 1, "alpha": 0.8}
            )
    names = [*(parameter.label for parameter in parameters), "standing"]
    is_crowded = len(names) > _MOST_NAMES_IN_A_ROW
    axes.set_xticks(range(len(names)), ["\n" * (place % 2 * is_crowded) + name for place, name in enumerate(names)])
    axes.set(yticks=[], xlim=(-0.2, len(scales) - 0.65), ylim=(heights.min(initial=0) - 0.06, 1.06))
    axes.spines[:].set_visible(False)


def _scaled(column: pd.Series, is_log: bool) -> tuple[np.ndarray, dict[float, str]]:
    """From 0 to 1, and the labels along that axis."""
    if column.dtype != float:
        last, labels = max(1, len(column.cat.categories) - 1), _category_labels(column)
        return column.cat.codes.to_numpy() / last, {code / last: label for code, label in labels.items()}
    along = np.log(column) if is_log else column
    heights = (along - along.min()) / (along.max() - along.min() or 1)
    return heights.to_numpy(), {1.0: setting(float(column.max())), 0.0: setting(float(column.min()))}


def _category_labels(column: pd.Series) -> dict[int, str]:
    categories = column.cat.categories.tolist()
    return {code: setting(categories[code]) for code in range(0, len(categories), -(-len(categories) // _MOST_LABELS))}


def _slices(state: SweepState, parameters: list[Parameter], scored: Standings, figure: Figure) -> None:
    is_crowded, reached = len(scored) > _MOST_VECTOR_POINTS, sorted({trial.scored_at for trial, _ in scored})
    shades = colormaps["viridis_r"](np.linspace(1, 0.1, len(reached))[::-1])
    for axes, parameter in zip(panels(figure, len(parameters), sharey=True), parameters, strict=True):
        scores, rungs = np.array([(trial.score, trial.scored_at) for trial, _ in parameter.among(scored)]).T
        along = parameter.column(scored)
        if along.dtype != float:
            labels = _category_labels(along)
            axes.set_xticks(list(labels), list(labels.values()))
            along = along.cat.codes + np.random.default_rng(0).uniform(-0.15, 0.15, len(along))
        for rung, shade in zip(reached, shades, strict=True):
            here = rungs == rung
            label = f"step {rung:,.0f}"
            axes.scatter(
                along[here], scores[here], 3 if is_crowded else 16, [shade], label=label, rasterized=is_crowded
            )
        if parameter.is_log:
            axes.set_xscale("log")
            label_log_axis(axes.xaxis)
        axes.set_xlabel(parameter.label)
    figure.supylabel(state.objective, size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(reached))
