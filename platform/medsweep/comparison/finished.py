"""`medsweep compare`: how finished sweeps differ, and whether a later one's winner is better than the first's."""

import math
from collections.abc import Sequence

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import WINNER_ROW, SweepState
from medsweep.journal.status import read_state
from medsweep.pages.blocks import Block, Cell, Table
from medsweep.pages.significance import Difference, corrected, verdict, welch
from medsweep.plan.identity import differences_between
from medsweep.report.head_rows import head_sentence
from medsweep.report.rows import score_text, settings_table
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import load_manifest
from medsweep.storage.results import load_resamples
from medsweep_datasets import InputError
from medsweep_datasets.shards.overlap import share_numbering
from medsweep_models.metrics.bootstrap import paired_error


def compare_sweeps(names: Sequence[str]) -> dict[str, list[Block]]:
    """By heading. It reads only what the sweeps stored, so it opens no test split."""
    if len(set(names)) < max(2, len(names)):
        raise InputError("Name two or more different sweeps. `medsweep list` shows them all.")
    first, *others = states = [read_state(name) for name in names]
    for state in states:
        if not (state.is_finished and state.results):
            raise InputError(f"{state.created.name} has not finished, so it has no winner to compare.")
    changes = {f"From {names[0]} to {other.created.name}": _changes(first, other) for other in others}
    return {**changes, "Their winners": [_winners(states)], f"Against {names[0]}": [_leads(first, others)]}


def _changes(first: SweepState, other: SweepState) -> list[Block]:
    changes = differences_between(first.identity, other.identity)
    ours, theirs = (_beside_identity(state) for state in (first, other))
    changes += [
        f"{name}, {ours.get(name)} -> {theirs.get(name)}"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    return [f"  {change}" for change in changes or ["Their space, data and code are the same."]]


def _beside_identity(state: SweepState) -> dict[str, object]:
    origin = state.started.provenance if state.started else {}
    libraries = (version.partition("==") for version in origin.get("versions", "").split())
    return {
        "the data set": state.created.data_name,
        "the commit": origin.get("git_commit"),
        "the trials": len(state.search_trials),
        **{f"{name}'s version": number for name, _, number in libraries},
    }


def _winners(states: Sequence[SweepState]) -> Table:
    swept, columns = [*dict.fromkeys(name for state in states for name in state.created.swept)], []
    for state in states:
        assert state.chosen
        settings = state.trials[state.chosen.model_trial].settings
        scores = {split: score_text(evaluated.rows[WINNER_ROW]) for split, evaluated in state.results.items()}
        _, *shown = settings_table({name: settings[name] for name in swept if name in settings})
        about = {"data": state.created.data_name, "objective": state.objective, "winner": state.chosen.candidate}
        columns.append(
            {**about, **scores, "model": state.model_uri or "", **{f"  {name}": text for name, text in shown}}
        )
    labels = ["data", "objective", "winner", *(f"  {name}" for name in swept), "validation", "test", "model"]
    rows = [[label, *(column.get(label, "") for column in columns)] for label in labels]
    caption = "Scores are the mean ± sd (seeds) [95% interval]."
    caption += "".join(f" {state.created.name}: {sentence}" for state in states for sentence in head_sentence(state))
    if outdated := [state.created.name for state in states if state.has_outdated_scores]:
        caption += f" Those of {', '.join(outdated)} follow the rules of release 0.1.0, which could flatter them."
    return Table("winners", caption, ["", *(state.created.name for state in states)], rows)


def _leads(first: SweepState, others: Sequence[SweepState]) -> Table:
    splits = ["test" if "test" in first.results and "test" in other.results else "validation" for other in others]
    found = [_lead(other, first, split) for other, split in zip(others, splits, strict=True)]
    rows: list[list[Cell]] = []
    for other, split, lead, p in zip(others, splits, found, corrected(found), strict=True):
        outcome = f"no test: {lead.why_no_p}" if lead.why_no_p else verdict(lead.mean, p)
        rows.append(
            [other.created.name, split, None if math.isnan(lead.mean) else lead.mean, lead.low, lead.high, p, outcome]
        )
    caption = (
        "More is better. The interval and p count the noise over seeds and over paired patients, with Holm's "
        "correction over these rows. To choose between sweeps by their test scores flatters the one that is chosen."
    )
    return Table("leads", caption, ["sweep", "split", "lead", "low", "high", "p", "a lead is"], rows, estimate="lead")


def _lead(ours: SweepState, theirs: SweepState, split: str) -> Difference:
    pair = ours, theirs
    if len({(s.objective, s.created.direction, repr(s.created.compared_at)) for s in pair}) > 1:
        return Difference(math.nan, why_no_p="their objectives differ")
    if any(state.has_outdated_scores for state in pair):
        return Difference(math.nan, why_no_p="a score follows the rules of release 0.1.0")
    merits = [[*map(Ranking(state).merit, state.winner_scores(split))] for state in pair]
    is_same_data = ours.created.identity["data"] == theirs.created.identity["data"]
    first, second = (
        s.chosen and load_resamples(sweep_folder(s.created.name), s.chosen.model_trial, split) for s in pair
    )
    if first and second and first[1] == second[1] and (is_same_data or (first[1] and _share_numbering(*pair))):
        return welch(merits[0], merits[1], *paired_error(first[0], second[0]))
    if (first and second) or not is_same_data:
        return Difference(math.nan, why_no_p="they were not scored on the same patients")
    reasons = (state.results[split].rows[WINNER_ROW].get("why_no_interval") for state in pair)
    return welch(
        merits[0], merits[1], why_no_patient_error=next(filter(None, reasons), "their resamples are not stored")
    )


def _share_numbering(*states: SweepState) -> bool:
    first, second = (load_manifest(state.created.identity["data"]) for state in states)
    return bool(first and second and share_numbering(first, second))
