"""What is made of the ICU model that is registered: its head, and what the report says of that and of its channels."""

from itertools import islice, pairwise

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import task_of
from medsweep_datasets.icu.outcome import Outcome, outcome_of
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu.channels import channel_table
from medsweep_models.icu.heads import scoring
from medsweep_models.icu.heads.cases import MOST_FITTED, Cases, cases_to_fit, cases_to_score, recent_steps
from medsweep_models.icu.heads.fitting import KINDS, choose_head
from medsweep_models.icu.heads.head import Head
from medsweep_models.icu.objectives import raw_inputs
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.protocols.readout import Assessment, Fitted, HeadScores, ResultTable
from medsweep_models.protocols.trial import Score

_SHARES_OF_THE_HORIZON = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 2, 4)
_MOST_DETAILED_STEPS = 10_000
_CASES_OF_A_STAY, _CELLS_A_SECOND = 6, 10_000  # roughly, on one core


def fit(trial: IcuTrial) -> Fitted:
    if not outcome_of(trial.data.manifest):
        return {}
    saw_labels = bool(getattr(trial.config, "outcome_weight", 0))
    choice = choose_head(trial.data, cases_to_fit(trial, "train"), cases_to_fit(trial, "validation"), saw_labels)
    heads = {key: head.as_json() for key, head in choice.heads.items()}
    return {"chosen": choice.chosen, "heads": heads, "losses": choice.losses, "recent": recent_steps(trial)}


def seconds(data: Shards) -> float:
    if not (outcome := outcome_of(data.manifest)):
        return 0
    counts = data.manifest.counts["train"]
    cases = counts["steps"] if outcome.per_step else _CASES_OF_A_STAY * counts["stays"]
    return min(cases, MOST_FITTED) * len(grid_of(data).variables) / _CELLS_A_SECOND


def assess(trial: IcuTrial, fitted: Fitted, split: Split, is_detailed: bool) -> Assessment:
    data, outcome = trial.data, outcome_of(trial.data.manifest)
    channels = [channel_table(trial.encoder(), trial.config.latent_dim, data, trial.device)] * is_detailed
    if not outcome:
        return Assessment(tables=channels)
    horizon = probe_steps(trial.config, data)
    times = sorted({max(1, round(share * horizon)) for share in _SHARES_OF_THE_HORIZON})
    at_all_times = cases_to_score(trial, split, times if is_detailed else [horizon])
    cases = at_all_times if outcome.per_step else at_all_times[at_all_times.steps == horizon]
    ids, heads = cases.ids.tolist(), {key: Head.from_json(head) for key, head in fitted["heads"].items()}
    task = task_of(data, horizon, ids, len(np.unique(cases.stays)), cases.labels)

    def scored(outputs: np.ndarray) -> Score:
        return scoring.score_of(outcome, outputs, cases.labels, ids, task)

    chosen, baselines = (
        heads[fitted["chosen"]],
        {"probe on the raw inputs": raw_inputs(trial.config, data, 0, trial.device, split)},
    )
    if start := heads["linear_inputs"].start:
        baselines[f"last measured {start.name}"] = scored(start(cases.features))
    each = {KINDS[key].label: scored(head(cases.features)) for key, head in heads.items()}
    scores = HeadScores(outcome.output, scoring.ranking(outcome), KINDS[fitted["chosen"]].label, each, baselines)
    if not is_detailed:
        return Assessment(scores)
    tables = [*_details(trial, outcome, chosen, split, at_all_times, times), _losses(outcome, fitted), *channels]
    return Assessment(
        scores, [table for table in tables if table.rows], scoring.curves(outcome, chosen(cases.features), cases)
    )


def _details(
    trial: IcuTrial, outcome: Outcome, head: Head, split: Split, cases: Cases, times: list[int]
) -> list[ResultTable]:
    data, hours = trial.data, grid_of(trial.data).step_minutes / 60
    if outcome.per_step:
        cases = cases[np.random.default_rng(0).permutation(len(cases))[:_MOST_DETAILED_STEPS]]
        spans = [*pairwise([0, *times[1::2], np.inf])]
        names = (
            f"{_hours(low * hours)} to {_hours(high * hours)}".replace("to inf", "and later") for low, high in spans
        )
        at_times = dict(zip(names, ((cases.steps > low) & (cases.steps <= high) for low, high in spans), strict=True))
        main, whom = cases, f"up to {_MOST_DETAILED_STEPS:,} steps"
    else:
        horizon = probe_steps(trial.config, data)
        at_times = {_hours(time * hours): cases.steps == time for time in _far_enough_apart(cases, times, horizon)}
        main, whom = cases[cases.steps == horizon], "the stays that are still going"
    groups = dict(islice(scoring.static_groups(main, data), scoring.MOST_GROUPS))
    intervals = "A row that is large enough has 95% intervals, and the others prove little."
    best = " Calibration is best at 1." * (outcome.kind == "binary")

    def table(name: str, by: str, among: Cases, own: dict[str, np.ndarray]) -> ResultTable:
        caption, outputs = f"The {outcome.output} on {split} by {by}. {intervals}{best}", head(among.features)
        parts = {group: (outputs[rows], among[rows]) for group, rows in own.items()}
        return scoring.by_group(name, caption, outcome, parts, data)

    return [
        table("hour", f"hour after admission, in {whom}", cases, at_times),
        table("group", "static input", main, groups),
    ]


def _far_enough_apart(cases: Cases, times: list[int], horizon: int) -> list[int]:
    """No two rows differ by only a few patients, whose outcomes a subtraction would tell."""
    sizes, kept = {time: len(np.unique(cases.ids[cases.steps == time])) for time in times}, [horizon]
    for time in times:
        if not any(0 < abs(sizes[time] - sizes[other]) < FEWEST_PATIENTS for other in kept):
            kept.append(time)
    return sorted({*kept})


def _hours(hours: float) -> str:
    return f"{round(hours, 2):g}"


def _losses(outcome: Outcome, fitted: Fitted) -> ResultTable:
    loss = "log loss" if outcome.kind == "binary" else "mean absolute error"
    caption = (
        f"What chose the head: its {loss} on validation patients, over all times of their stays. The last is taken "
        "unless another leads it by two standard errors."
    )
    rows = [[KINDS[key].label, f"{value:.4f}"] for key, value in fitted["losses"].items()]
    return ResultTable("head_choice", caption, ["head", loss], rows)
