"""The finalists as rows of text, each beside its untrained self where that was scored."""

import math
from collections.abc import Sequence

from medsweep.journal.exact import exact_results
from medsweep.journal.facts import PAPER
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.report.rows import mean_and_spread, named_settings, setting, untrained_note


def finalists_table(state: SweepState) -> list[list[str]]:
    """By the scores that choose the winner."""
    swept, ranking = state.created.swept, Ranking(state)
    bounded = sorted({bound.metric for bound in state.goal.bounds} - {state.objective})
    heading = f"{state.objective} over {state.fold_count} folds" if state.folds else f"validation {state.objective}"
    rows = [["finalist", heading, *bounded, *swept]]
    for candidate, seeds in (ranking.on_folds() if state.folds else ranking.finalists()).items():
        score = mean_and_spread([trial.score for trial in seeds if trial.score is not None]) + untrained_note(seeds[0])
        others = (mean_and_spread([trial.metrics.get(name, math.nan) for trial in seeds]) for name in bounded)
        settings = (setting(seeds[0].settings.get(name, "")) for name in swept)
        rows.append([_label(state, candidate), score, *others, *settings])
    return rows


def exact_tables(state: SweepState) -> dict[str, list[list[str]]]:
    """By title."""
    tables = {}
    for split, finalists in exact_results(state).items():
        names = list(dict.fromkeys(name for row in finalists.values() for name in row["trained"]))
        rows = [["", *names]]
        for candidate, row in finalists.items():
            label = f"{_label(state, candidate)} {named_settings(row['size'])}".rstrip()
            rows.append([label, *_cells(row["trained"], names)])
            rows.append(["  untrained", *_cells(row["untrained"], names)])
        tables[f"Exact scores on the {split} split, from up to {state.exact_rows:,} rows: mean ± sd (seeds)"] = rows
    return tables


def _cells(metrics: dict[str, list[float]], names: Sequence[str]) -> list[str]:
    return [mean_and_spread(metrics[name]) if name in metrics else "undefined" for name in names]


def _label(state: SweepState, candidate: str) -> str:
    if state.chosen and state.chosen.candidate == candidate:
        return f"{candidate} (winner)"
    return f"{candidate} (baseline)" if candidate == PAPER and Ranking(state).settings_broken_by_paper() else candidate
