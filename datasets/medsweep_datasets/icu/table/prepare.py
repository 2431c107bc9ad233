"""`medsweep prepare table`."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu import prepare as icu
from medsweep_datasets.icu.preprocessing import Grid, Variable
from medsweep_datasets.icu.source import IcuSource, RawStay
from medsweep_datasets.icu.table.clock import step_minutes
from medsweep_datasets.icu.table.concepts import read_concept_map
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.stay_table import StayTable
from medsweep_datasets.raw.cells import plain
from medsweep_datasets.reader import Progress
from medsweep_datasets.shards.destination import preparing
from medsweep_datasets.shards.manifest import Manifest, data_set_name

SOURCE_NAME = "table"
WINDOW = 24
PROBE_HOURS = 24

_LONGEST_SERIES = 100
_MOST_NAMES_SHOWN = 40


def prepare(
    raw: Path,
    out: Path,
    progress: Progress = lambda what, count: None,
    *,
    step: str = "1h",
    name: str = SOURCE_NAME,
    concepts: Path | None = None,
    **columns: Any,
) -> Manifest:
    """`columns` are the fields of `Layout`."""
    if not {"stay", "time"} <= columns.keys():
        raise InputError("Name the table's columns: --stay C --time C and, if it is long, --variable C --value C.")
    name, layout, minutes = data_set_name(name), Layout(**columns), step_minutes(step)
    concept_map = read_concept_map(concepts) if concepts else {}
    with preparing(out) as destination, tempfile.TemporaryFile(dir=destination.scratch) as spool:
        table = StayTable(raw, layout, minutes, spool, progress)
        return icu.prepare(_source(table, minutes, concept_map), raw, out, progress, name)


def _source(table: StayTable, minutes: int, concept_map: dict[str, tuple[Variable, str]]) -> IcuSource:
    # Sorted plain names keep the file's column order and letter case out of the digest.
    spelled = sorted(table.variables, key=plain)
    described = [concept_map.get(name, (Variable(name, ""), name)) for name in map(plain, spelled)]
    concepts = defaultdict(list)
    for variable, concept in described:
        concepts[concept].append(variable.name)
    probe_steps = max(1, min(PROBE_HOURS * 60 // minutes, int(table.steps.median()) // 2))
    layout, outcomes = table.clock.layout, table.roster.outcomes
    notes = [*table.notes, *_notes(table, spelled, concept_map)]

    def read_stays(root: Path, dropped: Counter[str]) -> Iterator[RawStay]:
        dropped.update(table.dropped)
        return table.stays(spelled)

    return IcuSource(
        name=SOURCE_NAME,
        grid=Grid(tuple(variable for variable, _ in described), minutes),
        window=max(2, min(WINDOW, int(table.steps.quantile(0.25)))),
        series=min(probe_steps, _LONGEST_SERIES),
        probe_hours=probe_steps * minutes / 60,
        concepts=concepts,
        concept_map="user-supplied" if concept_map else "one for each variable",
        credit="the user's own table",
        read_outcomes=lambda root: outcomes,
        read_stays=read_stays,
        static=[place for place, name in enumerate(spelled) if plain(name) in map(plain, layout.inputs)],
        notes=notes,
        layout={"columns": asdict(layout), "variables": spelled},
    )


def _notes(table: StayTable, spelled: list[str], concept_map: dict[str, Any]) -> Iterator[str]:
    form = "long" if table.clock.layout.variable else "wide"
    yield f"It was read as a {form} table of {len(spelled):,} variables: {_listed(spelled)}."
    yield f"Its median stay has {table.steps.median():,.0f} steps."
    if concept_map and (unmapped := [name for name in spelled if plain(name) not in concept_map]):
        yield f"Not in the concept map, so each is a concept of its own: {', '.join(unmapped)}."
    if unused := sorted(concept_map.keys() - set(map(plain, spelled))):
        yield f"In the concept map and not in the table: {', '.join(unused)}."
    if not table.clock.layout.patient:
        yield "There is no --patient, so splits and intervals are by stay."
    if not table.clock.layout.label:
        yield "There is no --label, so sweeps rank on the error of imputing held-out observations."


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + ", and more" * (len(names) > _MOST_NAMES_SHOWN)
