"""Raw ICU files to shards, in memory that does not grow with the cohort.

Scaling needs the split, and the split needs every id. So stays wait in a file until all are read.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.cleaning import clean_stays
from medsweep_datasets.icu.preprocessing import Grid, scale_and_fill
from medsweep_datasets.icu.source import IcuSource, Progress
from medsweep_datasets.icu.stays import KIND, UNKNOWN_OUTCOME
from medsweep_datasets.shards.manifest import SPLITS, Manifest
from medsweep_datasets.shards.splits import split_patients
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
        gridded = np.empty((self.steps[stay], self._variables), np.float32)
        self._file.seek(self._offsets[stay])
        return np.frombuffer(self._file.read(gridded.nbytes), np.float32).reshape(gridded.shape)


def prepare(
    source: IcuSource, raw: Path, out: Path, progress: Progress = lambda what, count: None, name: str | None = None
) -> Manifest:
    grid = source.grid
    concept_of = {variable: concept for concept, variables in source.concepts.items() for variable in variables}
    outcomes = source.read_outcomes(raw)
    dropped: Counter[str] = Counter()
    with writing_shards(out) as writer, tempfile.TemporaryFile(dir=writer.folder) as file:
        spool = _Spool(file, len(grid.variables))
        for stay in clean_stays(source.read_stays(raw, dropped), grid, dropped):
            spool.add(stay.id, grid.place(stay.minutes, stay.values))
            progress("stays read", len(spool.steps))
        if not spool.steps:
            raise InputError(f"No stay under {raw} has a measurement.")
        dropped["outcomes of stays with no rows"] = len(outcomes.died.keys() - spool.steps.keys())

        labels = {stay: int(outcomes.died.get(stay, UNKNOWN_OUTCOME)) for stay in spool.steps}
        stays_of = defaultdict(list)
        for stay_id in sorted(labels):
            stays_of[outcomes.patients.get(stay_id, stay_id)].append(stay_id)
        splits = split_patients(
            {patient: max(map(labels.__getitem__, own)) for patient, own in stays_of.items()}, SPLIT_SEED
        )
        # For each split's stays, their patient's place in it.
        places = {
            split: {stay: place for place, patient in enumerate(patients) for stay in stays_of[patient]}
            for split, patients in splits.items()
        }
        scaling = _fit_scaling(grid, map(spool.read, places["train"]))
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

        return writer.finish(
            name=(name or source.name) + "-simulated" * outcomes.simulated,
            kind=KIND,
            settings={
                "source": source.name,
                "credit": "Simulated patients" if outcomes.simulated else source.credit,
                "is_simulated": outcomes.simulated,
                "grid": asdict(grid),
                "window": source.window,
                "series": source.series,
                "probe_hours": source.probe_hours,
                "concepts": [concept_of[variable] for variable in grid.names],
                "concept_map": source.concept_map,
                "split_seed": SPLIT_SEED,
            },
            scaling=scaling,
            counts={split: _count([*stays], labels, spool.steps) for split, stays in places.items()},
            dropped=dict(sorted((+dropped).items())),
            splits=splits,
            notes=[*source.notes],
            layout=source.layout,
        )


def _fit_scaling(grid: Grid, stays: Iterable[np.ndarray]) -> dict[str, list[float]]:
    """The mean and population deviation of each variable's observed steps."""
    count, total, squares = np.zeros((3, len(grid.variables)))
    for gridded in stays:
        missing = np.isnan(gridded)
        values = np.where(missing, 0, gridded).astype(np.float64)
        count += (~missing).sum(axis=0)
        total += values.sum(axis=0)
        squares += (values**2).sum(axis=0)
    mean = total / np.maximum(count, 1)
    std = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    unscaled = grid.columns_scaled_by("none")
    constant = std <= 1e-5 * np.abs(mean)
    # The mean fills gaps, so it must be a possible value even for a variable that training never measured.
    low, high = (np.log1p(end, out=end, where=grid.columns_scaled_by("log")) for end in grid.bounds)
    mean = np.where(count, mean, np.clip(0, low, high))
    return {
        "mean": np.where(unscaled, 0, mean).astype(np.float32).tolist(),
        "std": np.where(unscaled | constant, 1, std).astype(np.float32).tolist(),
    }


def _count(stays: list[str], labels: dict[str, int], steps: dict[str, int]) -> dict[str, int]:
    outcomes = Counter(labels[stay] for stay in stays)
    return {
        "stays": len(stays),
        "deaths": outcomes[1],
        "survivors": outcomes[0],
        "unknown outcomes": outcomes[UNKNOWN_OUTCOME],
        "steps": sum(steps[stay] for stay in stays),
        "longest stay": max((steps[stay] for stay in stays), default=0),
    }
