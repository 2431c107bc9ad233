"""What the registered model predicts, how well, and the recipe's own tables of it."""

from functools import partial
from typing import Any

from matplotlib.figure import Figure

from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Cell, Chart, Finding, Table
from medsweep.pages.charts import MAIN, MUTED
from medsweep.pages.tables import with_interval
from medsweep.report.head_rows import chosen_head, head_label, head_results, head_sentence, heads_title

_MOST_MARKED_POINTS = 12


def section(state: SweepState) -> list[Block]:
    if not state.results:
        return []
    split = "test" if "test" in state.results else "validation"
    readout, blocks = state.results[split].readout, list[Block]()
    if "heads" in readout:
        metrics = ", ".join(f"{name} {value:.3f}" for name, value in chosen_head(readout)["metrics"].items())
        blocks += [*map(Finding, head_sentence(state)), f"On {split}: {metrics}."]
    if curves := readout.get("curves"):
        caption = f"On {split}. Each point stands for 10 patients or more."
        blocks.append(Chart("prediction_curves", caption, partial(_draw, curves)))
    if "heads" in readout:
        blocks.append(heads_table(state))
    return blocks + [Table(**table) for table in readout.get("tables", ())]


def heads_table(state: SweepState) -> Table:
    results, rows = head_results(state), list[list[Cell]]()
    objective = next((readout["objective"] for readout in results.values()), state.objective)
    for split, readout in reversed(results.items()):
        for row in readout["heads"]:
            lead = "" if row is chosen_head(readout) else with_interval(row.get("lead"), row["lead_interval"])
            score = row["metrics"].get(objective), *(row["interval"] or [None, None])
            rows.append([head_label(readout, row), split, *score, lead])
    caption = f"{heads_title(state)} A lead's interval pairs the patients, and is not corrected for the other leads."
    header = ["head", "split", objective, "low", "high", "lead of the chosen head"]
    return Table("heads", caption, header, rows, estimate=objective)


def _draw(curves: list[dict[str, Any]], figure: Figure) -> None:
    for axes, curve in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        x, y = zip(*curve["points"], strict=True)
        if curve["has_diagonal"]:
            ends = min(*x, *y), max(*x, *y)
            axes.plot(ends, ends, color=MUTED, linewidth=1, linestyle="--")
        else:
            axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
        axes.plot(x, y, color=MAIN, marker="o" if len(x) <= _MOST_MARKED_POINTS else "", markersize=4)
        axes.set(title=curve["title"], xlabel=curve["x_label"], ylabel=curve["y_label"], box_aspect=1)
