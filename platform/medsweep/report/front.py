"""The objective against each metric that `--require` bounds, and the trials that no other beats on both."""

from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Cell, Chart, Finding, Table
from medsweep.pages.charts import ACCENT, MAIN, MUTED, PANELS_ACROSS, panels, panels_height
from medsweep.report.rows import setting
from medsweep.space.goal import Bound

Points = Mapping[str, tuple[float, float]]  # by trial: the bounded metric, and the objective

_MOST_VECTOR_POINTS = 500


def section(state: SweepState) -> list[Block]:
    if not (state.goal.bounds and (leaders := Ranking(state).leaders())):
        return []
    rung, goal, swept = leaders[0].scored_at, state.goal, state.created.swept
    furthest = [trial for trial in leaders if trial.scored_at == rung]
    meeting, bounds = sum(goal.is_met(trial.metrics) for trial in furthest), " and ".join(map(str, goal.bounds))
    blocks: list[Block] = [Finding(f"Of {len(furthest):,} trials at step {rung:,}, {meeting:,} meet {bounds}.")]
    for number, bound in enumerate(goal.bounds, 1):
        by_rung = {step: points for step in state.created.identity["rungs"] if (points := _points(state, bound, step))}
        if rung not in by_rung:
            continue
        rows: list[list[Cell]] = [
            [trial, *by_rung[rung][trial], *(setting(state.trials[trial].settings.get(name, "")) for name in swept)]
            for trial in pareto_front(by_rung[rung], bound.sign, goal.sign)
        ]
        caption = (
            "Validation scores at each rung. The line joins the trials that no other beats on both. The dashes mark "
            "the bound, grey trials miss it, and the winner is orange."
        )
        draw = partial(_draw, state, bound, dict([*by_rung.items()][-PANELS_ACROSS:]))
        header = ["trial", bound.metric, goal.objective, *swept]
        blocks.append(Chart(f"front_{number}", caption, draw, panels_height(1) + 0.3))
        blocks.append(Table(f"front_{number}", f"The front at step {rung:,}, on one seed each.", header, rows))
    return blocks


def pareto_front(points: Points, first_sign: int, second_sign: int) -> list[str]:
    """From the best on the first metric to the best on the second. A sign is 1 where more is better."""
    front: list[str] = []
    for trial in sorted(
        points, key=lambda one: (first_sign * points[one][0], second_sign * points[one][1]), reverse=True
    ):
        if not front or second_sign * points[trial][1] > second_sign * points[front[-1]][1]:
            front.append(trial)
    return front


def _points(state: SweepState, bound: Bound, step: int) -> Points:
    scores = {trial.id: trial.curve.get(step, {}) for trial in Ranking(state).leaders()}
    return {trial: (of[bound.metric], of[state.objective]) for trial, of in scores.items() if bound.metric in of}


def _draw(state: SweepState, bound: Bound, by_rung: Mapping[int, Points], figure: Figure) -> None:
    winner = state.chosen.candidate if state.chosen else ""
    for axes, (step, points) in zip(panels(figure, len(by_rung), sharey=True), by_rung.items(), strict=True):
        colours = [MAIN if bound.is_met({bound.metric: bounded}) else MUTED for bounded, _ in points.values()]
        across, up = zip(*points.values(), strict=True)
        axes.scatter(across, up, 16, colours, rasterized=len(points) > _MOST_VECTOR_POINTS)
        front = [points[trial] for trial in pareto_front(points, bound.sign, state.goal.sign)]
        axes.plot(*zip(*front, strict=True), color=MAIN, linewidth=1)
        if winner in points:
            axes.scatter(*points[winner], 50, ACCENT, zorder=3)
        axes.axvline(bound.limit, color="black", linestyle="--", linewidth=0.8)
        axes.set(xlabel=bound.metric, title=f"step {step:,}")
        axes.locator_params("x", nbins=4)
    figure.supylabel(state.objective, size="medium")
