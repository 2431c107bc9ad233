import re
import shlex
from pathlib import Path
from textwrap import indent

from medsweep.journal.state import MODEL_ROW, SweepState
from medsweep.pages.blocks import Table
from medsweep.pages.tables import as_markdown, markdown_text, text_rows
from medsweep.report.commands import is_script, last_command, portable_command
from medsweep.report.head_rows import head_sentence, heads_table, heads_title
from medsweep.report.rows import cohort_size, other_metrics_table, results_table, settings_table, title_of
from medsweep.storage.layout import CARD_FILE
from medsweep_datasets.shards.manifest import Manifest

_ORIGIN = re.compile(
    r"^It was trained on (?P<data>.+?)\. Source and terms:.*"
    r"^This model is trial \S+ of the sweep (?P<sweep>\S+), .*"
    r"^- data_digest: `(?P<digest>\w{8})",
    re.MULTILINE | re.DOTALL,
)


def card_heading(state: SweepState, manifest: Manifest | None, needs: str) -> str:
    """What a model card says whatever the recipe."""
    assert state.chosen
    created, trial = state.created, state.trials[state.chosen.model_trial]
    table = "\n".join(as_markdown(rows) for rows in (results_table(state), other_metrics_table(state)) if rows[1:])
    credit = manifest and manifest.settings.get("credit")
    cohort = f"\nThe cohort has {cohort_size(manifest)}." if manifest else ""
    if state.pretrained:
        cohort += (
            f"\n\nIt was fine-tuned from `{state.pretrained}`. {markdown_text(' '.join(created.pretrained_notes))}"
        )
    title = title_of(state).replace("\n", "\n\n")
    origin = "\n".join(f"- {name}: `{value}`" for name, value in {**trial.provenance, "seed": trial.drawn.seed}.items())
    return f"""\
# {created.model_name}

**For research only; not a medical device.** It has not been validated for any decision about a patient.

It was trained on {created.data_name}. Source and terms: {credit or "not recorded"}.{cohort}

## Loading

{needs} FOLDER is the one that holds this card, which `medsweep status {created.name}` prints.

```python
import mlflow

model = mlflow.pyfunc.load_model("FOLDER")
```

With an MLflow server, `models:/{created.model_name}/VERSION` can take its place. Do not point another environment at a
local `mlflow.db`: a newer MLflow migrates the file, and the study's own can then no longer open it.

## Scores

This model is trial {trial.id} of the sweep {created.name}, and the row "{MODEL_ROW}" below.

{title}

{table}{_heads(state)}
## Training

It trained for {trial.step:,} steps, with these settings.

{as_markdown(settings_table(trial.settings))}
{_command(state)}{origin}
"""


def _heads(state: SweepState) -> str:
    if not (sentence := head_sentence(state)):
        return ""
    tables = [table for table in state.results["test"].readout["tables"] if table["name"].startswith("by_")]
    details = (f"\n{table['caption']}\n\n{as_markdown(text_rows(Table(**table)))}" for table in tables)
    return f"\n**{sentence[0]}** {heads_title(state)}\n\n{as_markdown(heads_table(state))}{''.join(details)}"


def _command(state: SweepState) -> str:
    if not state.started:
        return ""
    command = shlex.join(portable_command(state, "SHARDS")) if is_script(state) else last_command(state)
    return f"The sweep's command was:\n\n{indent(command, '    ')}\n\n"


def origin_of(model: Path) -> str:
    """The sweep and the data that a model's card names. The card goes wherever the folder is copied."""
    card = model / CARD_FILE
    found = _ORIGIN.search(card.read_text(encoding="utf-8")) if card.is_file() else None
    return "from the sweep {sweep}, trained on {data} ({digest})".format_map(found) if found else "of unknown origin"
