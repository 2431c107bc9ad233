from medsweep.display.results import other_metrics_table, results_table, title_of
from medsweep.journal.state import MODEL_ROW, SweepState

CARD_FILE = "MODEL_CARD.md"


def card_heading(state: SweepState) -> str:
    """What a model card says whatever the recipe."""
    assert state.chosen
    created, trial = state.created, state.trials[state.chosen.model_trial]
    table = "\n\n".join(_markdown(*rows) for rows in (results_table(state), other_metrics_table(state)) if rows[1:])
    origin = "\n".join(f"- {name}: `{value}`" for name, value in {**trial.provenance, "seed": trial.drawn.seed}.items())
    return f"""\
# {created.model_name}

For research only; not a medical device. This model is trial {trial.id} of the sweep {created.name}, trained on
{created.data_name}. It is the row "{MODEL_ROW}" below.

{title_of(state)}

{table}

{origin}
"""


def _markdown(header: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
