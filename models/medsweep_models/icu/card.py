"""What an ICU model's card says of its input, its output and its scores."""

import re

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.preprocessing import Variable
from medsweep_datasets.icu.static import static_columns
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.icu.unit_check import COHORT_STAYS
from medsweep_models.icu.channels import channel_table, rotation_of
from medsweep_models.icu.concepts import has_concepts
from medsweep_models.icu.heads.fitting import KINDS
from medsweep_models.icu.imputation import HIDDEN_SHARE, IMPUTATION_ERROR
from medsweep_models.icu.probe import ENDED_EARLY, probe_steps
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.icu.usual import usual_limits
from medsweep_models.protocols.readout import Fitted


def card(data: Shards, about_outputs: str) -> str:
    grid, about = grid_of(data), data.manifest.settings
    described = zip(grid.variables, about["concepts"], *data.cached(usual_limits).values(), strict=True)
    rows = (
        map(_as_text, (variable.name, variable.unit or "as in the training table", _range(variable, *usual), concept))
        for variable, concept, *usual in described
    )
    variables = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    step, end = grid.step_minutes, "up to and including" if grid.closed == "right" else "before"
    return f"""\
`predict` takes a DataFrame of `stay`, `minute` (since admission) and the variables below, in the units below and
in any order, with NaN where nothing was measured. It drops values outside the range, averages the rest over steps
of {step} minutes and holds each until the next.{_own_table(data)}

It returns `stay`, `minute` and `z0`, `z1` and so on, with a row for each step from admission to that of the stay's
last row. **`minute` is the step's start. A row uses what was measured {end} `minute` + {step}**, and nothing
later, so it is known only then. The last row changes if more is measured within its step. For rows up to a later
time, add a row of NaN at that time.

{about_outputs}

It refuses a variable that is mostly outside its range, one that is far from the training data in nearly all of
{COHORT_STAYS} stays or more, and an empty variable beside a column that it does not know.

| Variable | Meaning or unit | Range | Concept ({about["concept_map"]}) |
|---|---|---|---|
{variables}
"""


def about_outputs(trial: IcuTrial, fitted: Fitted | None) -> str:
    head = fitted and about_head(trial.data, probe_steps(trial.config, trial.data), KINDS[fitted["chosen"]].label)
    parts = [about_static(trial.data), head, _about_latents(trial)]
    return "\n\n".join(part for part in parts if part)


def about_static(data: Shards) -> str:
    described = [
        f"{_as_text(column)} ({_as_text(', '.join(one.categories)) or f'a number, with a mean of {one.mean:.3g}'})"
        for column, one in static_columns(data).items()
    ]
    return f"Its static inputs are further columns, with NaN where unknown: {'; '.join(described)}." * bool(described)


def about_head(data: Shards, horizon: int, label: str) -> str:
    outcome = outcome_of(data.manifest)
    assert outcome
    what = "the probability of" if outcome.kind == "binary" else "the predicted"
    hours = horizon * grid_of(data).step_minutes / 60
    later = f" It was fitted on stays' first {hours:g} hours, and later steps are extrapolated."
    return (
        f'**`predict(rows, params={{"output": "{outcome.output}"}})` returns `stay`, `minute` and `{outcome.output}`**'
        f": at each step, {what} {_as_text(outcome.name)}{' at that step' * outcome.per_step}, from the stay so far. "
        f"Its head is {label}, and holds only for stays like those of the training data."
    ) + later * (not outcome.per_step and not outcome.is_death)


def _about_latents(trial: IcuTrial) -> str:
    data, back, minutes = trial.data, trial.model.reach[0], grid_of(trial.data).step_minutes
    context = f"A step's latents use that step and the {back} before it." if back else "Each step is encoded alone."
    scores = f"""\
`{IMPUTATION_ERROR}` is the mean absolute error, in standard deviations, of decoding the {HIDDEN_SHARE:.0%} of a
patient's observations that were hidden from the encoder. Less is better."""
    if outcome := outcome_of(data.manifest):
        probe = "a logistic" if outcome.kind == "binary" else "a linear"
        span = f"a stay's first {probe_steps(trial.config, data) * minutes / 60:g} hours"
        left_out = f"Stays that are over by then are not scored, and `{ENDED_EARLY}` counts them. "
        if outcome.per_step:
            span, left_out = "a stay up to each step, and on that step's number", ""
        scores = (
            f"The latents' score is that of a probe: {probe} regression on each channel's mean, minimum, maximum and "
            f"last value over {span}, and on any static inputs, predicting {_as_text(outcome.name)}. {left_out}"
            "That probe is not part of this model."
        )
    if has_concepts(data):
        scores += "\n`dci_estimate` says how nearly each channel keeps to one of the concepts below."
        scores += " Compare it only at one latent size."
    rotation = {"none": "", "sparsity": ", rotated by sparsity", "time_scale": ", rotated by time scale"}
    means = f"`z0` to `z{trial.config.latent_dim - 1}` are the posterior means{rotation[rotation_of(trial.config)]}."
    table = channel_table(trial.encoder(), trial.config.latent_dim, data, trial.device)
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    channels = "\n".join(f"| {' | '.join(_as_text(str(cell)) for cell in row)} |" for row in rows)
    return f"{scores}\n\n{means} {context} {table.caption}\n\n{channels}"


def _range(variable: Variable, usual_low: float | None, usual_high: float | None) -> str:
    has_low, has_high = variable.low != Variable.low, variable.high != Variable.high
    ends = [f"from {variable.low:g}"] * has_low + [f"to {variable.high:g}"] * has_high
    usual = "" if usual_low is None else f"; a cohort must lie from {usual_low:.3g} to {usual_high:.3g}"
    return " ".join(ends) or f"not declared{usual}"


def _own_table(data: Shards) -> str:
    if not (columns := data.manifest.layout.get("columns")):
        return ""
    roles = "stay", "day", "time", "variable", "value"
    names = ", ".join(_as_text(columns[role]) for role in roles if columns[role])
    start = "Where times are timestamps, a stay's first measurement stands for its admission."
    if admission := columns.get("admission"):
        start = f"Timestamps count from {_as_text(admission)}, in the table of `--static`."
    return f"\n\n`medsweep predict` also reads tables laid out as in training, with the columns {names}. {start}"


def _as_text(name: str) -> str:
    """Names come from users, and must not be read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", " ".join(name.split()))
