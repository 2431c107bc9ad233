from datetime import UTC, datetime

from medsweep.journal.state import SweepState
from medsweep.journal.status import liveness
from medsweep.pages.blocks import Page
from medsweep.report import finalists, front, importance, parameter_charts, pruning, ranges, readout, record, winner
from medsweep.report.parameters import parameters_of, standings
from medsweep.report.rows import tally


def report_page(state: SweepState) -> Page:
    created, parameters, ranked = state.created, parameters_of(state), standings(state)
    effects = importance.effects(parameters, ranked)
    direction = "higher" if created.direction == "max" else "lower"
    return Page(
        title=created.name,
        subtitle=(
            f"{created.identity['recipe']} on {created.data_name}, ranked by {state.objective} ({direction} is "
            f"better). The sweep is {liveness(state)[0]}: {tally(state.search_trials)}, as of "
            f"{datetime.fromtimestamp(state.updated, UTC):%Y-%m-%d %H:%M} UTC."
        ),
        sections={
            "What won, and is its lead shown?": winner.section(state),
            "What does its model give?": readout.section(state),
            "What does the bound cost?": front.section(state),
            "Which parameters mattered?": [
                *importance.section(state, parameters, effects),
                *parameter_charts.charts(state, parameters, ranked),
            ],
            "Is the winner at an edge, and what should be tried next?": ranges.section(state, parameters, effects),
            "What did ASHA stop, and do early rungs predict late ones?": pruning.section(state),
            "How do the finalists trade one metric against another?": finalists.section(state),
            "Figures of the winner": record.recipe_figures(state),
            "Record": record.section(state),
        },
    )
