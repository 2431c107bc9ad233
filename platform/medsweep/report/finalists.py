"""The finalists on every metric."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Chart, Table
from medsweep.pages.charts import panels, panels_height
from medsweep.report.finalist_rows import exact_tables, finalists_table

_UNCONFIRMED = 5
_MOST_FINALISTS, _MOST_PANELS = 10, 12


def section(state: SweepState) -> list[Block]:
    finalists = Ranking(state).on_folds() or Ranking(state).finalists(_UNCONFIRMED)
    if not finalists:
        return []
    seeds = [(name, trial.reports[-1].metrics) for name, trials in finalists.items() for trial in trials]
    metrics = pd.DataFrame([metrics for _, metrics in seeds], index=[name for name, _ in seeds])
    means = metrics.groupby(level=0).mean().loc[list(finalists)[:_MOST_FINALISTS]]
    others = [name for name in means if name != state.objective and means[name].nunique() > 1]
    others = [name for name in others if not name.endswith("_untrained")][:_MOST_PANELS]

    blocks: list[Block] = []
    if state.confirmations or state.folds:
        header, *rows = finalists_table(state)
        caption = "on each fold: mean ± sd (folds)." if state.folds else "on fresh seeds: mean ± sd (seeds)."
        blocks.append(Table("finalists", f"Trained again {caption}", header, rows))
    else:
        blocks.append("None is confirmed, so the search's best completed trials stand in, each with one seed.")
    if others:
        caption = "On validation. A large point is a finalist's mean, and the small ones are its trials."
        draw = partial(_draw, state.objective, others, means, metrics)
        blocks.append(Chart("trade_offs", caption, draw, panels_height(len(others))))
    cells = [[name, *(None if pd.isna(mean) else mean for mean in means[name])] for name in means]
    blocks.append(Table("finalist_metrics", "Means on validation.", ["metric", *means.index], cells))
    for number, (title, (header, *rows)) in enumerate(exact_tables(state).items()):
        blocks.append(Table(f"exact_{('validation', 'test')[number]}", title, header, rows))
    return blocks


def _draw(objective: str, others: list[str], means: pd.DataFrame, seeds: pd.DataFrame, figure: Figure) -> None:
    for axes, other in zip(panels(figure, len(others), sharey=True), others, strict=True):
        for number, (name, mean) in enumerate(means.iterrows()):
            axes.scatter(seeds.loc[[name], other], seeds.loc[[name], objective], 8, f"C{number}", alpha=0.6)
            axes.scatter(mean[other], mean[objective], 50, f"C{number}", label=name)
        axes.set_xlabel(other)
        axes.locator_params("x", nbins=4)
    figure.supylabel(objective, size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(means))
