"""The recipe's own figures, and what a reviewer needs to repeat the sweep."""

import shlex
from typing import Any

from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Code, Picture, Table
from medsweep.report.commands import last_command, winner_flags
from medsweep.report.rows import dvc_text, trial_rows, whole_setting
from medsweep.report.search_notes import search_notes, search_text
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import load_manifest
from medsweep.storage.openings import count_test_openings
from medsweep.storage.results import FIGURES


def recipe_figures(state: SweepState) -> list[Block]:
    if not state.chosen:
        return []
    stored = sweep_folder(state.created.name) / FIGURES / state.chosen.model_trial
    return [Picture(f"{name.removesuffix('.png')}, of {stored.name}", stored.read(name)) for name in stored.names()]


def section(state: SweepState) -> list[Block]:
    created, digest = state.created, state.created.identity["data"]
    manifest = load_manifest(digest)
    origins = [trial.provenance for trial in state.trials.values()]

    def each(key: str) -> str:
        return "; ".join(dict.fromkeys(origin[key] for origin in origins if key in origin))

    facts = {
        "data": created.data_name,
        "source and terms": manifest and manifest.settings.get("credit"),
        "train / validation / test": manifest and " / ".join(f"{len(ids):,}" for ids in manifest.splits.values()),
        "split": manifest and manifest.layout.get("split"),
        "data digest": digest,
        "DVC": state.started and dvc_text(state.started.data_origin),
        "commit": each("git_commit"),
        "source hash": each("source_hash"),
        "libraries": each("versions"),
        "search": f"{search_text(state)}; seed {created.identity['seed']}",
        "builds on": ", ".join(filter(None, [created.predecessor, *(lesson.sweep for lesson in state.lessons)])),
        "fine-tuned from": state.pretrained and " ".join([f"{state.pretrained}.", *created.pretrained_notes]),
        "device hours": f"{state.device_hours:.3g}, in training and scoring",
        "trained on": "; ".join(state.hardware),
        "openings of the test split": f"{count_test_openings(digest)}, by everything in this storage",
        "registered model": state.model_uri,
    }
    rows = [[name, value] for name, value in facts.items() if value]
    header, *trials = ([*map(_cell, row)] for row in trial_rows(state, state.trials.values()))
    blocks: list[Block] = [Table("record", "A device is a GPU, or a CPU core.", ["fact", "value"], rows)]
    blocks += search_notes(state)
    blocks.append(Table("trials", "", header, trials, is_csv_only=True))
    if state.started:
        blocks += ["To repeat it, or to resume it:", Code(last_command(state))]
    if flags := winner_flags(state):
        blocks += ["To fix the winner's settings:", Code(" \\\n".join(map(shlex.quote, flags)))]
    return blocks


def _cell(value: Any) -> Any:
    return "" if value is None else whole_setting(value) if isinstance(value, bool | list | dict) else value
