"""`medsweep prepare table`."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu import prepare as icu
from medsweep_datasets.icu.preprocessing import Grid, Variable
from medsweep_datasets.icu.source import IcuSource, RawStay, StayFacts
from medsweep_datasets.icu.table import splitting
from medsweep_datasets.icu.table.clock import step_minutes
from medsweep_datasets.icu.table.concepts import read_concept_map
from medsweep_datasets.icu.table.layout import Layout, layout_fields
from medsweep_datasets.icu.table.prediction_time import prediction_time
from medsweep_datasets.icu.table.roles import names_an_outcome
from medsweep_datasets.icu.table.sources import Paths
from medsweep_datasets.icu.table.stay_table import StayTable
from medsweep_datasets.raw.names import plain
from medsweep_datasets.reader import Progress
from medsweep_datasets.shards.destination import preparing
from medsweep_datasets.shards.manifest import Manifest, data_set_name

SOURCE_NAME = "table"
WINDOW = 24

_LONGEST_SERIES = 100
_MOST_NAMES_SHOWN = 40
_NO_LABEL = "No stay with a measurement has a label in {}. Check that the tables' ids agree."

ConceptMap = dict[str, tuple[Variable, str]]


def prepare(
    raw: Path,
    out: Path,
    progress: Progress = lambda what, count: None,
    *,
    more_files: Sequence[Path] = (),
    static: Sequence[Path] = (),
    outcomes: Sequence[Path] = (),
    split_file: Path | None = None,
    step: str = "1h",
    name: str = SOURCE_NAME,
    concepts: Path | None = None,
    **columns: Any,
) -> Manifest:
    """`columns` are the fields of `Layout`."""
    if not {"stay", "time"} <= columns.keys():
        raise InputError("Name the tables' columns: --stay C --time C and, if one is long, --variable C --value C.")
    name, layout, minutes = data_set_name(name), Layout(**layout_fields(columns)), step_minutes(step)
    if split_file and layout.split_by:
        raise InputError("Give --split-file or --split-by, and not both.")
    concept_map = read_concept_map(concepts, layout.encoding) if concepts else {}
    paths = Paths([raw, *more_files], static, outcomes, [*filter(None, [split_file, concepts])])
    with preparing(out) as destination, tempfile.TemporaryFile(dir=destination.scratch) as spool:
        table = StayTable(paths, layout, minutes, spool, progress, {key: one for key, (one, _) in concept_map.items()})
        return icu.prepare(_source(table, layout, minutes, concept_map, split_file), raw, out, progress, name)


def _source(
    table: StayTable, layout: Layout, minutes: int, concept_map: ConceptMap, split_file: Path | None
) -> IcuSource:
    # Sorted plain names keep the files' column order and letter case out of the digest.
    spelled = sorted(table.variables.measured, key=plain)
    described = [concept_map.get(name, (Variable(name, ""), name)) for name in map(plain, spelled)]
    concepts = defaultdict(list)
    for variable, concept in described:
        concepts[concept].append(variable.name)
    patients = _patients(table, layout)
    splits, how_split = _splits(table, layout, patients, split_file)
    chosen, ids = splits.index if len(splits) else table.spans.index, table.roster.stays.names
    when = prediction_time(table.steps[chosen], table.labels, minutes)
    grid = Grid(tuple(variable for variable, _ in described), minutes, min_steps=when.guaranteed)
    labels = _still_to_come(table, chosen, when.steps)
    facts = StayFacts(
        outcome=table.outcome,
        labels={ids[stay]: label for stay, label in labels.items()},
        patients={ids[stay]: table.roster.patients.names[n] for stay, n in patients.items() if layout.patient},
        static=table.roster.static_values(table.labels),
        splits={ids[stay]: split for stay, split in splits.items()},
    )
    if table.outcome and table.outcome.per_step and (table.spans["last label"] < table.starts).all():
        raise InputError(_NO_LABEL.format(table.outcome.name))
    _refuse_unmatched(facts, {ids[stay] for stay in chosen})

    def read_stays(root: Path, dropped: Counter[str]) -> Iterator[RawStay]:
        dropped.update(table.dropped)
        return table.stays(grid, spelled, chosen)

    return IcuSource(
        name=SOURCE_NAME,
        grid=grid,
        window=max(2, min(WINDOW, int(table.steps[chosen].quantile(0.25)))),
        series=min(when.steps, _LONGEST_SERIES),
        probe_hours=when.steps * minutes / 60,
        concepts=concepts,
        concept_map="user-supplied" if concept_map else "one for each variable",
        credit="the user's own table",
        read_facts=lambda root: facts,
        read_stays=read_stays,
        notes=[*table.notes, *_notes(table, layout, spelled, concept_map), *filter(None, [how_split, when.note])],
        layout={"columns": asdict(_as_found(table, layout)), "variables": spelled, "split": how_split},
    )


def _still_to_come(table: StayTable, chosen: pd.Index, steps: int) -> pd.Series:
    """The stays' labels, less those that are known before they would be predicted."""
    labels = table.labels[table.labels.index.isin(chosen)]
    is_known = labels.index.isin(table.labelled_before(steps))
    if 2 * is_known.sum() > len(labels):
        raise InputError(
            f"Most labels of --outcomes have a time within the first {steps:,} steps, from which they would be "
            "predicted. If that is not when they became known, remove their column of times. If it is, give a row for "
            "each time at which a stay was assessed."
        )
    table.dropped[f"labels whose time lies within the first {steps:,} steps"] = int(is_known.sum())
    return labels[~is_known]


def _patients(table: StayTable, layout: Layout) -> pd.Series:
    """A number for each stay with a measurement: its patient's or, where there are none, its own."""
    stays = table.spans.index
    if not layout.patient:
        return stays.to_series()
    patients = pd.Series(table.roster.patient_of.numbers(stays.to_numpy()), stays)
    if unknown := patients.isna().sum():
        raise InputError(f"Column {layout.patient} is empty in all rows of {unknown:,} stays.")
    return patients.astype(int)


def _splits(table: StayTable, layout: Layout, patients: pd.Series, split_file: Path | None) -> tuple[pd.Series, str]:
    """Empty unless the user has chosen them. With a sentence that says how."""
    roster = table.roster
    if split_file:
        found = splitting.from_file(split_file, layout, roster, patients, table.dropped)
        drawn = " Validation patients are drawn from its training ones." * (not (found == "validation").any())
        return found, f"The split is that of {split_file.name}.{drawn}"
    if not layout.split_by:
        return pd.Series(), ""
    keys, in_order = roster.split_keys.by_stay(), roster.splits_in_order
    if plain(layout.split_by) in map(plain, layout.names_of("time")):
        if not (table.reading.from_first or roster.admission_clocks):
            raise InputError(f"--split-by {layout.split_by} counts from admission, so it cannot tell the latest stays.")
        keys, in_order = table.starts if table.reading.from_first else roster.admissions.by_stay(), True
    return splitting.by_column(layout.split_by, keys, in_order, patients, table.dropped)


def _refuse_unmatched(facts: StayFacts, stays: set[str]) -> None:
    """Tables that share no id were most likely joined by the wrong column."""
    if facts.outcome and not facts.outcome.per_step and not facts.labels:
        raise InputError(_NO_LABEL.format(facts.outcome.name))
    if any(facts.static.values()) and all(stays.isdisjoint(values) for values in facts.static.values()):
        raise InputError("No stay with a measurement has a static input. Check that the tables' ids agree.")


def _as_found(table: StayTable, layout: Layout) -> Layout:
    """What `predict` may take over. A unit that columns' names gave is kept only if they agree."""
    clocks = [clock.layout for clock in table.reading.clocks if not clock.is_empty]
    units, admissions = {own.time_unit for own in clocks}, table.roster.admission_clocks
    return replace(
        layout,
        time_unit=units.pop() if len(units) == 1 else layout.time_unit,
        is_elapsed=any(own.is_elapsed for own in clocks),
        label=table.outcome.name if table.outcome else None,
        admission=admissions[0].layout.time if admissions else None,
        units=table.variables.units,
        ignore=[*layout.ignore, *table.variables.unmeasured],
    )


def _notes(table: StayTable, layout: Layout, spelled: list[str], concept_map: ConceptMap) -> Iterator[str]:
    forms = Counter("long" if own.variable else "wide" for _, own in table.sources.series)
    read = " and ".join(f"{count:,} {form} table{'s' * (count > 1)}" for form, count in forms.items())
    yield f"Read {len(spelled):,} variables from {read}: {_listed(spelled)}."
    yield f"The median stay has {table.steps.median():,.0f} steps."
    if concept_map and (unmapped := [name for name in spelled if plain(name) not in concept_map]):
        yield f"Not in the concept map, so each is a concept of its own: {', '.join(unmapped)}."
    if unused := sorted(concept_map.keys() - set(map(plain, spelled))):
        yield f"In the concept map and not in the table: {', '.join(unused)}."
    if named := [name for name in spelled if names_an_outcome(name)]:
        yield f"Inputs that are named like an outcome: {', '.join(named)}. Check that they need no --label or --ignore."
    if not layout.patient:
        yield "There is no --patient, so splits and intervals are by stay."
    if not table.outcome:
        yield "There is no --label, so sweeps rank on the error of imputing held-out observations."
    elif table.outcome.per_step and not table.is_gridded:
        yield "Measurements lie within steps, so each label goes with the last step that had ended by its time."


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + ", and more" * (len(names) > _MOST_NAMES_SHOWN)
