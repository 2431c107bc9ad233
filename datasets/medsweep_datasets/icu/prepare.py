"""Raw ICU files to shards, in memory that does not grow with the cohort.

Scaling needs the split, and the split needs every id. So stays wait in a file until all are read.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.fingerprints import Fingerprints
from medsweep_datasets.icu.horizon import latest_horizons, steps_in
from medsweep_datasets.icu.preprocessing import Grid, scale_and_fill
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS, fit_scaling
from medsweep_datasets.icu.source import IcuSource
from medsweep_datasets.icu.stays import KIND, OUTCOMES, UNKNOWN_OUTCOME
from medsweep_datasets.reader import Progress
from medsweep_datasets.shards.manifest import SPLITS, Manifest
from medsweep_datasets.shards.splits import split_with_copies
from medsweep_datasets.shards.writer import writing_shards

CELLS_PER_SHARD = 2**23
SPLIT_SEED = 0

_OUTCOMES = {**OUTCOMES, "unknown outcomes": UNKNOWN_OUTCOME}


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
        gridded = np.empty((self.steps[stay], self._variables), np.float32)
        self._file.seek(self._offsets[stay])
        return np.frombuffer(self._file.read(gridded.nbytes), np.float32).reshape(gridded.shape)


def prepare(
    source: IcuSource, raw: Path, out: Path, progress: Progress = lambda what, count: None, name: str | None = None
) -> Manifest:
    grid = source.grid
    outcomes = source.read_outcomes(raw)
    dropped: Counter[str] = Counter()
    with writing_shards(out) as writer, tempfile.TemporaryFile(dir=writer.scratch) as file:
        spool, fingerprints = _Spool(file, len(grid.variables)), Fingerprints(grid.names)
        for stay in clean_stays(fingerprints.of_each(source.read_stays(raw, dropped)), grid, dropped):
            spool.add(stay.id, _up_to_its_end(grid.place(stay.minutes, stay.values), source))
            progress("stays read", len(spool.steps))
        if not spool.steps:
            raise InputError(f"No stay under {raw} has a measurement.")
        dropped["outcomes of stays with no rows"] = len(outcomes.died.keys() - spool.steps.keys())

        labels = {stay: int(outcomes.died.get(stay, UNKNOWN_OUTCOME)) for stay in spool.steps}
        stays_of = defaultdict(list)
        for stay_id in sorted(labels):
            stays_of[outcomes.patients.get(stay_id, stay_id)].append(stay_id)
        strata = {patient: max(map(labels.__getitem__, own)) for patient, own in stays_of.items()}
        hashes = fingerprints.by_patient(stays_of)
        splits = split_with_copies(strata, hashes, SPLIT_SEED)
        # For each split's stays, their patient's place in it.
        places = {
            split: {stay: place for place, patient in enumerate(patients) for stay in stays_of[patient]}
            for split, patients in splits.items()
        }
        scaling, is_rare = fit_scaling(grid, (map(spool.read, stays_of[patient]) for patient in splits["train"]))
        written = 0
        for split in SPLITS:
            for stays in groups_of_size(places[split], spool.steps.__getitem__, CELLS_PER_SHARD // len(grid.variables)):
                gridded = [spool.read(stay) for stay in stays]
                arrays = {
                    "values": np.concatenate([scale_and_fill(rows, **scaling) for rows in gridded]),
                    "observed": np.concatenate([~np.isnan(rows) for rows in gridded]),
                    "lengths": np.array([len(rows) for rows in gridded], np.int64),
                    "died": np.array([labels[stay] for stay in stays], np.int8),
                }
                if outcomes.patients:
                    arrays["patient"] = np.array([places[split][stay] for stay in stays], np.int64)
                writer.add(split, arrays)
                written += len(stays)
                progress("stays written", written)

        description: dict[str, Any] = {
            "name": (name or source.name) + "-simulated" * outcomes.simulated,
            "kind": KIND,
            "settings": _settings(source, outcomes.simulated),
            "scaling": scaling,
            "counts": {split: _count([*stays], labels, spool.steps) for split, stays in places.items()},
            "dropped": dict(sorted((+dropped).items())),
            "splits": splits,
            "layout": source.layout,
            "fingerprints": hashes,
            "stays": sorted(labels) if outcomes.patients else [],
            "stay_lengths": {split: _lengths(stays, labels, spool.steps) for split, stays in places.items()},
        }
        horizon = _horizon(Manifest(shards=[], **description), grid, labels, spool.steps)
        return writer.finish(**description, notes=[*source.notes, *_rare_variables(source, is_rare), *horizon])


def _settings(source: IcuSource, is_simulated: bool) -> dict[str, Any]:
    concept_of = {variable: concept for concept, variables in source.concepts.items() for variable in variables}
    return {
        "source": source.name,
        "credit": "Simulated patients" if is_simulated else source.credit,
        "is_simulated": is_simulated,
        "grid": asdict(source.grid),
        "window": source.window,
        "series": source.series,
        "probe_hours": source.probe_hours,
        "concepts": [concept_of[variable] for variable in source.grid.names],
        "concept_map": source.concept_map,
        "split_seed": SPLIT_SEED,
    }


def _up_to_its_end(gridded: np.ndarray, source: IcuSource) -> np.ndarray:
    """Without the rows that pad a stay after its last measurement, which would make it look as if it went on."""
    measured = np.flatnonzero(~np.isnan(np.delete(gridded, list(source.static), axis=1)).all(axis=1))
    return gridded[: max(measured[-1] + 1, source.grid.min_steps)] if len(measured) else gridded


def _rare_variables(source: IcuSource, is_rare: np.ndarray) -> Iterator[str]:
    names = source.layout.get("variables", source.grid.names)
    if rare := [names[column] for column in np.flatnonzero(is_rare & ~source.grid.columns_scaled_by("none"))]:
        yield (
            f"Under {FEWEST_PATIENTS} training patients have these, so each is scaled by its declared range, and "
            f"without one a model sees nothing of it: {', '.join(rare)}."
        )


def _horizon(manifest: Manifest, grid: Grid, labels: dict[str, int], steps: dict[str, int]) -> Iterator[str]:
    """When outcomes are predicted, and how many stays are over by then."""
    if not (known := [stay for stay, label in labels.items() if label != UNKNOWN_OUTCOME]):
        return
    hours, died = manifest.settings["probe_hours"], np.array([labels[stay] for stay in known])
    latest = latest_horizons(manifest, np.array([steps[stay] for stay in known]))
    is_over = latest < steps_in(grid, hours)
    scored = "No stay with an outcome is over by then."
    if is_over.any():
        scored = (
            f"Of the {len(known):,} stays with an outcome, {is_over.sum():,} are over by then and are not scored. "
            f"They include {died[is_over].sum():,} of the {died.sum():,} deaths."
        )
    yield f"Sweeps predict the outcome at hour {hours:g} of a stay, unless probe_hours is set. {scored}"


def _lengths(stays: Iterable[str], labels: dict[str, int], steps: dict[str, int]) -> dict[str, list[list[int]]]:
    counts = sorted(Counter((labels[stay], steps[stay]) for stay in stays).items())
    return {
        outcome: [[length, count] for (own, length), count in counts if own == label]
        for outcome, label in _OUTCOMES.items()
    }


def _count(stays: list[str], labels: dict[str, int], steps: dict[str, int]) -> dict[str, int]:
    outcomes = Counter(labels[stay] for stay in stays)
    return {
        "stays": len(stays),
        **{outcome: outcomes[label] for outcome, label in _OUTCOMES.items()},
        "steps": sum(steps[stay] for stay in stays),
        "longest stay": max((steps[stay] for stay in stays), default=0),
    }
