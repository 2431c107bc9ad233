"""The heads of the registered seed, as rows of text."""

from typing import Any

from medsweep.journal.state import SweepState
from medsweep.pages.tables import with_interval


def head_results(state: SweepState) -> dict[str, dict[str, Any]]:
    """Each split's `Evaluated.readout`, if it has heads."""
    splits = (split for split in ("validation", "test") if split in state.results)
    return {split: readout for split in splits if "heads" in (readout := state.results[split].readout)}


def chosen_head(readout: dict[str, Any]) -> dict[str, Any]:
    return next(row for row in readout["heads"] if row["name"] == readout["chosen"])


def head_sentence(state: SweepState) -> list[str]:
    if not (results := head_results(state)):
        return []
    split, readout = [*results.items()][-1]
    score = f"{split} {readout['objective']} of {_score(readout, chosen_head(readout))}"
    return [f"The model's {readout['output']} has a {score}. Its head is {readout['chosen']}."]


def heads_title(state: SweepState) -> str:
    for readout in head_results(state).values():
        return (
            f"{readout['objective']} of each head for the model's {readout['output']} [95% interval]. "
            "Validation tuned and chose them, and so flatters them."
        )
    return ""


def heads_table(state: SweepState) -> list[list[str]]:
    results = head_results(state)
    rows = [["head", *results]]
    for same in zip(*(readout["heads"] for readout in results.values()), strict=True):
        cells = [_score(readout, row) for readout, row in zip(results.values(), same, strict=True)]
        rows.append([head_label(next(iter(results.values())), same[0]), *cells])
    return rows


def head_label(readout: dict[str, Any], row: dict[str, Any]) -> str:
    return row["name"] + " (chosen)" * (row["name"] == readout["chosen"]) + " (baseline)" * row["is_baseline"]


def _score(readout: dict[str, Any], row: dict[str, Any]) -> str:
    return with_interval(row["metrics"].get(readout["objective"], "undefined"), row["interval"])
