"""One look for every chart."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from medsweep.pages.blocks import Chart

ACCENT, MAIN, MUTED = "#d55e00", "#0072b2", "#b0b7bf"
PANELS_ACROSS, PANEL_HEIGHT = 4, 2.3

_WIDTH = 9.0
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,  # with the next, what lets `render` turn the layout off
    "figure.constrained_layout.use": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold a $
    "pdf.fonttype": 42,  # journals refuse Type 3
}


def render(chart: Chart, formats: Sequence[str]) -> list[bytes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((_WIDTH, chart.height), dpi=150, layout="constrained")
        chart.draw(figure)
        files = [io.BytesIO() for _ in formats]
        for file, kind in zip(files, formats, strict=True):
            figure.savefig(file, format=kind)
            figure.set_layout_engine(None)  # the first file's layout serves the others, and finding it takes a draw
    return [file.getvalue() for file in files]


def panels(figure: Figure, count: int, **shared: Any) -> list[Axes]:
    grid = figure.subplots(math.ceil(count / PANELS_ACROSS), min(count, PANELS_ACROSS), squeeze=False, **shared)
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def panels_height(count: int) -> float:
    return 0.4 + PANEL_HEIGHT * math.ceil(count / PANELS_ACROSS)


def label_log_axis(axis: Axis) -> None:
    """In plain numbers, since Matplotlib's own labels need the maths that is turned off."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 50 * low else (1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
