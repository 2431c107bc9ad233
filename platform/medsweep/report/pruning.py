"""What ASHA stopped and saved, and whether a rung's order holds at the next."""

from functools import partial
from itertools import pairwise

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Cell, Chart, Finding, Table
from medsweep.pages.charts import ACCENT, MAIN, MUTED, PANELS_ACROSS, label_log_axis, panels, panels_height
from medsweep.pages.significance import ALPHA

_FEWEST_PAIRS = 5
_MOST_CURVES = 300


def section(state: SweepState) -> list[Block]:
    rungs, leaders = state.created.identity["rungs"], Ranking(state).leaders()
    if len(rungs) < 2 or not leaders:
        return []
    by_trial = [
        {r.step: r.metrics[state.objective] for r in t.current_reports if state.objective in r.metrics} for t in leaders
    ]
    scores = pd.DataFrame(by_trial, columns=rungs, dtype=float)
    pruned = [trial for trial in state.search_trials if trial.state == "pruned"]
    saved, whole = sum(rungs[-1] - trial.step for trial in pruned), rungs[-1] * len(state.search_trials)
    saving = (
        f"{len(pruned):,} of {len(state.search_trials):,} trials were stopped early, which saved {saved:,} of "
        f"{whole:,} steps ({saved / whole:.0%})."
        + " The time limit ended the search, and may have stopped some."
        * bool(state.out_of_time)
    )
    pairs = {early: scores[[early, late]].dropna() for early, late in pairwise(rungs)}
    agreement = {early: _agreement(both) for early, both in pairs.items() if _can_correlate(both)}
    rows: list[list[Cell]] = [
        [rung, int(scores[rung].count()), sum(t.step == rung for t in pruned), *agreement.get(rung, (None, None))]
        for rung in rungs
    ]
    caption = (
        "Spearman's correlation with the next rung, and its one-sided p. Only survivors have both scores, and their "
        "narrow range lowers it."
    )
    compared = [pairs[early] for early in agreement][: PANELS_ACROSS - 1]
    return [
        Finding(saving),
        Finding(_prediction(agreement)),
        Table("rungs", caption, ["step", "scored", "stopped", "correlation", "p"], rows),
        Chart(
            "rungs",
            f"Validation {state.objective} at each rung. The search's best trial is orange, and stopped ones are grey.",
            partial(_draw, state.objective, scores, compared),
            panels_height(1) + 0.3,
        ),
    ]


def _can_correlate(both: pd.DataFrame) -> bool:
    return len(both) >= _FEWEST_PAIRS and both.nunique().min() > 1


def _agreement(both: pd.DataFrame) -> tuple[float, float]:
    correlation, p = stats.spearmanr(both, alternative="greater")
    return float(correlation), float(p)


def _prediction(agreement: dict[int, tuple[float, float]]) -> str:
    if not agreement:
        return "Too few trials passed a rung to tell whether it predicts the next."
    rungs = {rung: f"step {rung:,} ({correlation:.2f})" for rung, (correlation, _) in agreement.items()}
    predictive = [text for rung, text in rungs.items() if agreement[rung][1] < ALPHA]
    doubtful = [text for text in rungs.values() if text not in predictive]
    sentences = [f"The order at {', '.join(predictive)} predicts the next rung's."] * bool(predictive)
    sentences += [
        f"The order at {', '.join(doubtful)} is not shown to predict the next rung's, so good trials may have been "
        "stopped. More trials would tell, and a later first rung is safer."
    ] * bool(doubtful)
    return " ".join(sentences)


def _draw(objective: str, scores: pd.DataFrame, compared: list[pd.DataFrame], figure: Figure) -> None:
    curves, *scatters = panels(figure, 1 + len(compared))
    for _, trial in scores.iloc[:: -(-len(scores) // _MOST_CURVES)].iloc[::-1].iterrows():
        curves.plot(trial.dropna(), ".-", color=MUTED if trial.isna().iloc[-1] else MAIN, linewidth=0.8, markersize=3)
    curves.plot(scores.iloc[0].dropna(), ".-", color=ACCENT, linewidth=2)
    curves.set(xscale="log", xlabel="step", ylabel=objective)
    label_log_axis(curves.xaxis)
    curves.set_xticks(scores.columns)
    for axes, both in zip(scatters, compared, strict=True):
        is_crowded = len(both) > _MOST_CURVES
        axes.scatter(both.iloc[:, 0], both.iloc[:, 1], 3 if is_crowded else 16, MAIN, rasterized=is_crowded)
        axes.set(xlabel=f"at step {both.columns[0]:,}", ylabel=f"at step {both.columns[1]:,}")
