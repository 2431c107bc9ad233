"""A sweep's state as rows of text."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from medsweep.journal.facts import PAPER
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW, SweepState, TrialRecord
from medsweep.report.head_rows import head_sentence
from medsweep.report.search_notes import winner_notes
from medsweep_datasets.shards.manifest import Manifest
from medsweep_datasets.shards.units import unit_of

_MOST_LISTED = 8


def title_of(state: SweepState) -> str:
    """What stands above the results table: a line that explains its cells, and one for each note on them."""
    rows = [(split, row) for split, evaluated in state.results.items() for row in evaluated.rows.values()]
    title = f"{state.objective} on {state.created.data_name}: mean ± sd (seeds)"
    if any(row["interval"] for _, row in rows):
        title += f" [95% bootstrap interval over {resampled_unit(state)}]"
    missing = dict.fromkeys((split, reason) for split, row in rows if (reason := row.get("why_no_interval")))
    reasons = [f"Where {split} has no interval: {reason}." for split, reason in missing]
    return "\n".join([title, *reasons, *result_notes(state)])


def result_notes(state: SweepState) -> list[str]:
    """What a reader of the results must know, wherever they are shown."""
    tasks = {split: evaluated.rows[WINNER_ROW].get("task") for split, evaluated in state.results.items()}
    notes = [f"On {split}, {task}." for split, task in tasks.items() if task]
    if state.has_outdated_scores:
        notes.append(
            "These scores follow the rules of release 0.1.0, which could flatter ICU scores and gave intervals that "
            "were too narrow. Run the sweep's command again, with "
            f"--name {state.created.name} --resume-anyway."
        )
    if unranked := sum(trial.score is not None and not trial.is_ranked for trial in state.trials.values()):
        notes.append(f"Trials that keep a score by the rules of release 0.1.0, and are not ranked: {unranked}.")
    for split, evaluated in state.results.items():
        if ended := evaluated.rows[WINNER_ROW]["metrics"].get("stays_ended_early"):
            notes.append(f"Not scored on {split}, being over by the prediction time: {ended:,.0f} of its stays.")
    notes += winner_notes(state)
    if broken := ", ".join(Ranking(state).settings_broken_by_paper()):
        has_won = state.chosen and state.chosen.candidate == PAPER  # in a journal of release 0.1.0
        outcome = "won" if has_won else "is a baseline and cannot win"
        notes.append(f"The {PAPER_ROW} {outcome}: it does not keep what this sweep fixed for {broken}.")
    return notes


def registered_row(state: SweepState) -> list[str]:
    """A sentence that says which row of the results is the registered model, if there is one."""
    if not (state.exported and "test" in state.results):
        return []
    model = f"The registered model, {state.model_uri}," if state.model_uri else "The exported model"
    score = score_text(state.results["test"].rows[MODEL_ROW])
    heads = head_sentence(state)
    measure = f"{state.objective} of {score}" + " for its latents" * bool(heads)
    return [f'{model} is the row "{MODEL_ROW}": trial {state.exported.trial}, with a test {measure}.', *heads]


def settings_table(settings: Mapping[str, Any]) -> list[list[str]]:
    return [["setting", "value"], *([name, _described(value)] for name, value in settings.items())]


def cohort_size(manifest: Manifest) -> str:
    sizes = " / ".join(f"{len(ids):,}" for ids in manifest.splits.values())
    return f"{sizes} {unit_of(manifest)} in train / validation / test"


def dvc_text(origin: Mapping[str, str]) -> str:
    """Empty for data that is no DVC output."""
    if "dvc_md5" not in origin:
        return ""
    commit = f"first committed in {origin['dvc_revision']}" if "dvc_revision" in origin else "not yet committed then"
    return f"data/{origin['dvc_output']}, whose md5 in dvc.lock is {origin['dvc_md5']} ({commit})"


def resampled_unit(state: SweepState) -> str:
    """What was resampled: patients, or stays where the data does not say whose they are."""
    rows = (row for evaluated in state.results.values() for row in evaluated.rows.values())
    return next(rows, {}).get("unit", "patients")


def results_table(state: SweepState) -> list[list[str]]:
    splits = [split for split in ("validation", "test") if split in state.results]
    names = dict.fromkeys(name for split in splits for name in state.results[split].rows)
    rows = [["", *splits]]
    for name in names:
        results = [state.results[split].rows.get(name) for split in splits]
        rows.append([name, *(score_text(result) if result else "" for result in results)])
    return rows


def other_metrics_table(state: SweepState) -> list[list[str]]:
    """All that the registered seed was scored on, beside the objective."""
    splits = {s: state.results[s].rows[MODEL_ROW]["metrics"] for s in ("validation", "test") if s in state.results}
    shown_above = (state.objective, f"{state.objective}_untrained")
    names = dict.fromkeys(name for metrics in splits.values() for name in metrics if name not in shown_above)
    rows = (
        [name, *(f"{of[name]:.3f}".removesuffix(".000") if name in of else "undefined" for of in splits.values())]
        for name in names
    )
    return [[MODEL_ROW, *splits], *rows]


def leaders_table(state: SweepState, count: int = 5) -> list[list[str]]:
    swept = state.created.swept
    rows = [["trial", "state", "rung", state.objective, *swept]]
    for trial in Ranking(state).leaders()[:count]:
        settings = [setting(trial.settings.get(name, "")) for name in swept]
        rows.append(
            [trial.id, trial.state, str(trial.scored_at), f"{trial.score:.4f}{untrained_note(trial)}", *settings]
        )
    return rows


def tally(trials: Iterable[TrialRecord]) -> str:
    counts: Counter[str] = Counter(trial.state for trial in trials)
    states = ("running", "paused", "completed", "pruned", "diverged", "failed")
    return ", ".join(f"{counts[state]} {state}" for state in states if counts[state]) or "no trials yet"


def setting(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(setting, value)) if len(value) <= 4 else f"{setting(value[0])}..{setting(value[-1])}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def named_settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={setting(value)}" for name, value in values.items())


def whole_setting(value: Any) -> str:
    """As `--set` takes it."""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def untrained_note(trial: TrialRecord) -> str:
    return "" if trial.untrained_score is None else f" (untrained {trial.untrained_score:.3f})"


def mean_and_spread(values: Sequence[float]) -> str:
    if not math.isfinite(sum(values)):
        return "undefined"
    return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f} ({len(values)})" if len(values) > 1 else "")


def _described(value: Any) -> str:
    if isinstance(value, list) and len(value) > _MOST_LISTED:
        return f"{len(value)} values, from {setting(value[0])} to {setting(value[-1])}"
    return ", ".join(map(setting, value)) if isinstance(value, list) else setting(value)


def score_text(result: dict[str, Any]) -> str:
    interval = " [{:.3f}, {:.3f}]".format(*result["interval"]) if result["interval"] else ""
    return mean_and_spread(result["values"]) + interval


def trial_rows(state: SweepState, trials: Iterable[TrialRecord]) -> list[list[Any]]:
    """A header, and each trial's last score and swept settings. A setting with a column's name is `config.NAME`."""
    own, swept = ["trial", "state", "seed", "step", state.objective], state.created.swept
    rows = ([t.id, t.state, t.drawn.seed, t.scored_at, t.score, *map(t.settings.get, swept)] for t in trials)
    return [[*own, *(f"config.{name}" if name in own else name for name in swept)], *rows]
