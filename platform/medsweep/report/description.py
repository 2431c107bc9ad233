"""A sweep in Markdown, for the top of its page in MLflow. The page shows only the first lines until it is clicked."""

from textwrap import indent

from medsweep.journal.facts import PAPER
from medsweep.journal.state import PAPER_ROW, WINNER_ROW, SweepState
from medsweep.pages.tables import markdown_text
from medsweep.report.commands import leaderboard_page, load_line
from medsweep.report.rows import registered_row, results_table, score_text, settings_table, tally, title_of


def description(state: SweepState, experiment_id: str) -> str:
    search = f"Search: {tally(state.search_trials)}. [Leaderboard]({leaderboard_page(state, experiment_id)})"
    if not (state.chosen and state.results):
        return search
    winner = f"the {PAPER_ROW}" if state.chosen.candidate == PAPER else state.chosen.candidate
    split = "test" if "test" in state.results else "validation"
    score = markdown_text(f"{split} {state.objective} {score_text(state.results[split].rows[WINNER_ROW])}")
    headline = f"**Winner: {winner}, with {score}**"
    if state.has_outdated_scores:
        headline += ", by the rules of release 0.1.0, which could flatter it"
    if state.model_uri:  # a link in a later line cannot be clicked until the text is unfolded
        _, name, version = state.model_uri.split("/")
        headline += f". Its median seed is [{markdown_text(state.model_uri)}](#/models/{name}/versions/{version})"
    _, *settings = settings_table(state.winning_settings)
    parts = [
        headline,
        markdown_text("; ".join(f"{name} = {value}" for name, value in settings)),
        search,
        _as_code(_aligned(results_table(state))),  # the page sets a Markdown table's cells with no space between
        *map(markdown_text, [*title_of(state).split("\n"), *registered_row(state)]),
        _as_code(load_line(state)) if state.exported else "",
    ]
    return "\n\n".join(filter(None, parts))


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _as_code(text: str) -> str:
    return indent(text, "    ")
