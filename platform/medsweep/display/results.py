"""A sweep's state as rows of text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from medsweep.journal.state import MODEL_ROW, SweepState, TrialRecord


def title_of(state: SweepState) -> str:
    title = f"{state.objective} on {state.created.data_name}: mean ± sd (seeds)"
    has_intervals = any(row["interval"] for evaluated in state.results.values() for row in evaluated.rows.values())
    return title + " [95% bootstrap interval over patients]" * has_intervals


def results_table(state: SweepState) -> list[list[str]]:
    splits = [split for split in ("validation", "test") if split in state.results]
    names = dict.fromkeys(name for split in splits for name in state.results[split].rows)
    rows = [["", *splits]]
    for name in names:
        results = [state.results[split].rows.get(name) for split in splits]
        rows.append([name, *(_score(result) if result else "" for result in results)])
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
    for trial in state.leaders()[:count]:
        settings = [setting(trial.settings.get(name, "")) for name in swept]
        rows.append(
            [trial.id, trial.state, str(trial.scored_at), f"{trial.score:.4f}{untrained_note(trial)}", *settings]
        )
    return rows


def tally(trials: Iterable[TrialRecord]) -> str:
    counts: Counter[str] = Counter(trial.state for trial in trials)
    states = ("running", "completed", "pruned", "diverged", "failed")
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
    return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f} ({len(values)})" if len(values) > 1 else "")


def _score(result: dict[str, Any]) -> str:
    interval = result["interval"]
    return mean_and_spread(result["values"]) + (f" [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else "")
