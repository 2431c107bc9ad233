"""What an ICU model's card says of its input, its output and its scores."""

import re

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import grid_of, has_labels
from medsweep_models.icu.concepts import has_concepts
from medsweep_models.icu.imputation import HIDDEN_SHARE, IMPUTATION_ERROR
from medsweep_models.icu.mortality import probe_steps
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.icu.windows import window_of


def card(data: Shards, about_outputs: str) -> str:
    grid, about = grid_of(data), data.manifest.settings
    described = zip(grid.variables, about["concepts"], strict=True)
    rows = (map(_as_text, (variable.name, variable.unit, concept)) for variable, concept in described)
    variables = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"""\
`predict` takes a DataFrame of `stay`, `minute` (since admission) and the variables below, in raw units and
in any order, with NaN where nothing was measured. It drops impossible values, averages the rest over steps
of {grid.step_minutes} minutes and holds each until the next. It returns `stay`, `minute` (the step's start)
and `z0`, `z1` and so on.{_own_table(data)}

{about_outputs}

| Variable | Meaning or unit | Concept ({about["concept_map"]}) |
|---|---|---|
{variables}
"""


def about_latents(trial: IcuTrial) -> str:
    data, window, minutes = trial.data, window_of(trial.config, trial.data), grid_of(trial.data).step_minutes
    back, ahead = (min(steps, window - 1) for steps in trial.model.reach)
    context = "The encoder sees each step alone, and so never looks ahead."
    if window > 1:
        context = f"""\
**The encoder is not causal.** Within windows of {window} steps from admission, a step's latents use {back}
steps before it and **{ahead} steps ({ahead * minutes} minutes) after it**. To predict at a given
time, pass only the rows up to that time."""
    scores = f"""\
`{IMPUTATION_ERROR}` is the mean absolute error, in standard deviations, of decoding the {HIDDEN_SHARE:.0%} of a
patient's observations that were hidden from the encoder. Less is better."""
    if has_labels(data):
        label = data.manifest.layout.get("columns", {}).get("label", "death")
        scores = f"""\
`auroc` is that of a logistic regression on each channel's mean, minimum, maximum and last value over a
stay's first {probe_steps(trial.config, data) * minutes / 60:g} hours (or half of a shorter stay), predicting
{_as_text(label)}. That probe is not part of this model."""
    if has_concepts(data):
        scores += "\n`dci_estimate` says how nearly each channel keeps to one of the concepts below."
        scores += " Compare it only at one latent size."
    return f"`z0` to `z{trial.config.latent_dim - 1}` are the posterior means. {context}\n\n{scores}"


def _own_table(data: Shards) -> str:
    if not (columns := data.manifest.layout.get("columns")):
        return ""
    roles = "stay", "day", "time", "variable", "value"
    names = ", ".join(_as_text(columns[role]) for role in roles if columns[role])
    return (
        f"\n\n`medsweep predict` also reads a table laid out as the training table was, with the columns {names}. "
        "Where times are timestamps, a stay's first measurement stands for its admission."
    )


def _as_text(name: str) -> str:
    """Names come from users, and must not be read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", " ".join(name.split()))
