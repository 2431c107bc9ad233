from medsweep.display.results import other_metrics_table, results_table, title_of
from medsweep.journal.state import MODEL_ROW, SweepState
from medsweep.pages.tables import as_markdown

CARD_FILE = "MODEL_CARD.md"


def card_heading(state: SweepState, credit: str | None, needs: str) -> str:
    """What a model card says whatever the recipe."""
    assert state.chosen
    created, trial = state.created, state.trials[state.chosen.model_trial]
    table = "\n".join(as_markdown(rows) for rows in (results_table(state), other_metrics_table(state)) if rows[1:])
    origin = "\n".join(f"- {name}: `{value}`" for name, value in {**trial.provenance, "seed": trial.drawn.seed}.items())
    return f"""\
# {created.model_name}

**For research only; not a medical device.** It has not been validated for any decision about a patient.

It was trained on {created.data_name}. Source and terms: {credit or "not recorded"}.

## Loading

{needs} VERSION is this version's number.

```python
import mlflow

model = mlflow.pyfunc.load_model({f"models:/{created.model_name}/VERSION"!r})
```

## Scores

This model is trial {trial.id} of the sweep {created.name}, and the row "{MODEL_ROW}" below.

{title_of(state)}

{table}
{origin}
"""
