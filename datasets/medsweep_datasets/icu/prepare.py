"""Raw ICU files to shards, in memory that does not grow with the measurements.

Scaling needs the split, and the split needs every id. So stays wait in a file until all are read.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.census import Census
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.fingerprints import Fingerprints
from medsweep_datasets.icu.preprocessing import Grid, scale_and_fill
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS, fit_scaling
from medsweep_datasets.icu.source import IcuSource, RawStay, StayFacts
from medsweep_datasets.icu.static import StaticValues, encode_static, fit_static
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.reader import Progress
from medsweep_datasets.shards.manifest import SPLITS, Manifest
from medsweep_datasets.shards.splits import split_as_given, split_with_copies
from medsweep_datasets.shards.writer import writing_shards

CELLS_PER_SHARD = 2**23
SPLIT_SEED = 0


class _Spool:
    """Gridded stays in a file, by id."""

    def __init__(self, file: IO[bytes], variables: int) -> None:
        self._file = file
        self._variables = variables
        self._offsets: dict[str, int] = {}
        self.steps: dict[str, int] = {}

    def add(self, stay: str, gridded: np.ndarray) -> None:
        self._offsets[stay], self.steps[stay] = self._file.tell(), len(gridded)
        self._file.write(gridded.tobytes())

    def read(self, stay: str) -> np.ndarray:
        self._file.seek(self._offsets[stay])
        return np.frombuffer(self._file.read(4 * self.steps[stay] * self._variables), np.float32).reshape(
            -1, self._variables
        )


def prepare(
    source: IcuSource, raw: Path, out: Path, progress: Progress = lambda what, count: None, name: str | None = None
) -> Manifest:
    grid, facts, dropped = source.grid, source.read_facts(raw), Counter[str]()
    static = defaultdict(dict, {name: dict(values) for name, values in facts.static.items()})
    with writing_shards(out) as writer, tempfile.TemporaryFile(dir=writer.scratch) as file:
        spool, fingerprints, labels = _Spool(file, len(grid.variables)), Fingerprints(grid.names), {}
        for stay in clean_stays(fingerprints.of_each(source.read_stays(raw, dropped)), grid, dropped):
            gridded, labels[stay.id] = _on_grid(stay, grid, facts)
            spool.add(stay.id, gridded)
            for input_name, value in stay.static.items():
                static[input_name][stay.id] = value
            progress("stays read", len(spool.steps))
        if not spool.steps:
            raise InputError(f"No stay under {raw} has a measurement.")
        dropped["outcomes of stays with no rows"] = len(facts.labels.keys() - spool.steps.keys())

        if all(np.isnan(own).all() for own in labels.values()):
            facts, labels = replace(facts, outcome=None), dict.fromkeys(labels, np.full(1, np.nan, np.float32))
        census, stays_of = Census(facts.outcome, spool.steps, labels, facts.patients), defaultdict(list)
        for stay_id in sorted(labels):
            stays_of[facts.patients.get(stay_id, stay_id)].append(stay_id)
        hashes = fingerprints.by_patient(stays_of)
        splits = _split(facts, census, stays_of, hashes)
        # For each split's stays, their patient's place in it.
        places = {
            split: {stay: place for place, patient in enumerate(patients) for stay in stays_of[patient]}
            for split, patients in splits.items()
        }
        training = [stays_of[patient] for patient in splits["train"]]
        scaling, is_rare = fit_scaling(grid, (map(spool.read, stays) for stays in training))
        mean, std = scaling["mean"], scaling["std"]
        inputs, written = fit_static(static, training), 0
        for split in SPLITS:
            for stays in groups_of_size(places[split], spool.steps.__getitem__, CELLS_PER_SHARD // len(grid.variables)):
                arrays = {
                    "values": np.concatenate([scale_and_fill(spool.read(stay), mean, std) for stay in stays]),
                    "observed": np.concatenate([~np.isnan(spool.read(stay)) for stay in stays]),
                    "lengths": np.array([spool.steps[stay] for stay in stays], np.int64),
                    "labels": census.labels_of(stays),
                }
                if inputs:
                    arrays["static"] = encode_static(inputs, static, stays)
                if facts.patients:
                    arrays["patient"] = np.array([places[split][stay] for stay in stays], np.int64)
                writer.add(split, arrays)
                progress("stays written", written := written + len(stays))

        description: dict[str, Any] = {
            "name": (name or source.name) + "-simulated" * facts.simulated,
            "kind": KIND,
            "settings": _settings(source, facts, inputs),
            "scaling": scaling,
            "counts": {split: census.counts(stays) for split, stays in places.items()},
            "dropped": dict(sorted((+dropped).items())),
            "splits": splits,
            "layout": source.layout | ({"outcome": facts.outcome.name} if facts.outcome else {}),
            "fingerprints": hashes,
            "stays": sorted(labels) if facts.patients else [],
            "stay_lengths": {split: census.lengths(stays) for split, stays in places.items()},
        }
        notes = [*source.notes, *_rare_variables(source, is_rare), *_static_notes(static, inputs)]
        return writer.finish(**description, notes=[*notes, *census.task(Manifest(shards=[], **description))])


def _on_grid(stay: RawStay, grid: Grid, facts: StayFacts) -> tuple[np.ndarray, np.ndarray]:
    """Its values and labels. Rows after its last measurement or step's label would make it look as if it went on."""
    gridded = grid.place(stay.minutes, stay.values)
    steps = max(np.flatnonzero(~np.isnan(gridded).all(axis=1))[-1] + 1, grid.min_steps)
    if stay.labels is None:
        return gridded[:steps], np.array([facts.labels.get(stay.id, np.nan)], np.float32)
    more = len(stay.labels) - steps
    padded = np.pad(gridded[:steps], ((0, max(more, 0)), (0, 0)), constant_values=np.nan)
    return padded, np.pad(stay.labels, (0, max(-more, 0)), constant_values=np.nan)


def _split(
    facts: StayFacts, census: Census, stays_of: Mapping[str, list[str]], hashes: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    strata = {patient: census.stratum(stays) for patient, stays in stays_of.items()}
    if not facts.splits:
        return split_with_copies(strata, hashes, SPLIT_SEED)
    given = {patient: facts.splits[stays[0]] for patient, stays in stays_of.items()}
    return split_as_given(given, strata, hashes, SPLIT_SEED)


def _settings(source: IcuSource, facts: StayFacts, inputs: Mapping[str, StaticInput]) -> dict[str, Any]:
    concept_of = {variable: concept for concept, variables in source.concepts.items() for variable in variables}
    return {
        "source": source.name,
        "credit": "Simulated patients" if facts.simulated else source.credit,
        "is_simulated": facts.simulated,
        "grid": asdict(source.grid),
        "window": source.window,
        "series": source.series,
        "probe_hours": source.probe_hours,
        "concepts": [concept_of[variable] for variable in source.grid.names],
        "concept_map": source.concept_map,
        "split_seed": SPLIT_SEED,
        "outcome": facts.outcome and asdict(replace(facts.outcome, name=facts.outcome.name.casefold())),
        "static": [asdict(one) for one in inputs.values()],
    }


def _rare_variables(source: IcuSource, is_rare: np.ndarray) -> Iterator[str]:
    names = source.layout.get("variables", source.grid.names)
    if rare := [names[column] for column in np.flatnonzero(is_rare & ~source.grid.columns_scaled_by("none"))]:
        yield (
            f"Under {FEWEST_PATIENTS} training patients have these, so each is scaled by its declared range, and "
            f"without one a model sees nothing of it: {', '.join(rare)}."
        )


def _static_notes(values: StaticValues, inputs: Mapping[str, StaticInput]) -> Iterator[str]:
    if inputs:
        kinds = (
            name + f" ({len(one.categories)} categories)" * (len(one.categories) > 1) for name, one in inputs.items()
        )
        yield f"Static inputs: {', '.join(kinds)}."
    if rare := [name for name in values if name not in inputs]:
        yield f"Not inputs, since under {FEWEST_PATIENTS} training patients have or differ in them: {', '.join(rare)}."
