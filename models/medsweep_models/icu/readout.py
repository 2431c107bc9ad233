"""What is made of the ICU model that is registered: its head, and what the report says of that and of its channels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice, pairwise
from types import SimpleNamespace

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import task_of
from medsweep_datasets.icu.outcome import Outcome, outcome_of
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu.channels import channel_table
from medsweep_models.icu.heads import scoring
from medsweep_models.icu.heads.cases import (
    MOST_FITTED,
    Cases,
    CaseSource,
    case_source,
    cases_to_fit,
    cases_to_score,
    recent_steps,
)
from medsweep_models.icu.heads.fitting import KINDS, choose_head
from medsweep_models.icu.heads.head import Head
from medsweep_models.icu.objectives import raw_inputs
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.protocols.readout import Assessment, Fitted, HeadScores, ResultTable
from medsweep_models.protocols.trial import Score

Predictor = Callable[[np.ndarray], np.ndarray]  # from cases' features to log-odds or numbers

_SHARES_OF_THE_HORIZON = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 2, 4)
_MOST_DETAILED_STEPS = 10_000
_CASES_OF_A_STAY, _CELLS_A_SECOND = 6, 10_000  # roughly, on one core


def fit(trial: IcuTrial) -> Fitted:
    if not outcome_of(trial.data.manifest):
        return {}
    saw_labels = bool(getattr(trial.config, "outcome_weight", 0))
    source = case_source(trial)
    choice = choose_head(trial.data, cases_to_fit(source, "train"), cases_to_fit(source, "validation"), saw_labels)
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
    heads = {KINDS[key].label: Head.from_json(head) for key, head in fitted["heads"].items()}
    start = heads[KINDS["linear_inputs"].label].start
    baselines = {f"last measured {start.name}": start} if start else {}
    found = assessment(case_source(trial), heads, KINDS[fitted["chosen"]].label, split, is_detailed, baselines)
    more = [table for table in (_losses(outcome, fitted), *channels) if is_detailed and table.rows]
    return replace(found, tables=[*found.tables, *more])


def assessment(
    source: CaseSource,
    heads: Mapping[str, Predictor],
    chosen: str,
    split: Split,
    is_detailed: bool,
    baselines: Mapping[str, Predictor] | None = None,
) -> Assessment:
    """Each head's score, beside the baselines' and a probe's on the raw inputs. Details are of the chosen one."""
    data, horizon, outcome = source.data, source.horizon, outcome_of(source.data.manifest)
    assert outcome
    times = sorted({max(1, round(share * horizon)) for share in _SHARES_OF_THE_HORIZON})
    at_all_times = cases_to_score(source, split, times if is_detailed else [horizon])
    cases = at_all_times if outcome.per_step else at_all_times[at_all_times.steps == horizon]
    ids = cases.ids.tolist()
    task = task_of(data, horizon, ids, len(np.unique(cases.stays)), cases.labels)

    def scored(each: Mapping[str, Predictor]) -> dict[str, Score]:
        return {
            name: scoring.score_of(outcome, one(cases.features), cases.labels, ids, task) for name, one in each.items()
        }

    at_the_horizon = SimpleNamespace(probe_hours=horizon * grid_of(data).step_minutes / 60)
    others = {"probe on the raw inputs": raw_inputs(at_the_horizon, data, 0, source.device, split)}
    scores = HeadScores(
        outcome.output, scoring.ranking(outcome), chosen, scored(heads), others | scored(baselines or {})
    )
    if not is_detailed:
        return Assessment(scores)
    tables = [table for table in _details(source, outcome, heads[chosen], split, at_all_times, times) if table.rows]
    return Assessment(scores, tables, scoring.curves(outcome, heads[chosen](cases.features), cases))


def _details(
    source: CaseSource, outcome: Outcome, head: Predictor, split: Split, cases: Cases, times: list[int]
) -> list[ResultTable]:
    data, horizon, hours = source.data, source.horizon, grid_of(source.data).step_minutes / 60
    if outcome.per_step:
        cases = cases[np.random.default_rng(0).permutation(len(cases))[:_MOST_DETAILED_STEPS]]
        spans = [*pairwise([0, *times[1::2], np.inf])]
        names = (
            f"{_hours(low * hours)} to {_hours(high * hours)}".replace("to inf", "and later") for low, high in spans
        )
        at_times = dict(zip(names, ((cases.steps > low) & (cases.steps <= high) for low, high in spans), strict=True))
        main, whom = cases, f"up to {_MOST_DETAILED_STEPS:,} steps"
    else:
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
