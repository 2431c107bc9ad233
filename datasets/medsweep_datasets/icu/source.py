"""What a reader of ICU files provides."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.preprocessing import MAX_MINUTE, MAX_STAY_DAYS, Grid
from medsweep_datasets.icu.static import StaticValues
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.shards.manifest import Split


@dataclass(frozen=True)
class RawStay:
    id: str
    minutes: np.ndarray  # (rows,) since admission
    values: np.ndarray  # (rows, variables) in raw units, NaN where not measured
    file: str
    unknown: Sequence[str] = ()  # the names in its file that are none of the variables
    static: Mapping[str, float | str] = field(default_factory=dict)  # where its own file has them
    labels: np.ndarray | None = None  # (steps,) of an outcome for each step, NaN where unknown


@dataclass(frozen=True)
class StayFacts:
    """What is known of stays beside their measurements. Each mapping is by the stay's id."""

    outcome: Outcome | None = None
    labels: Mapping[str, float] = field(default_factory=dict)  # of an outcome for each stay
    simulated: bool = False
    patients: Mapping[str, str] = field(default_factory=dict)  # where a patient may have several stays
    static: StaticValues = field(default_factory=dict)
    splits: Mapping[str, Split] = field(default_factory=dict)  # where the user has chosen them


@dataclass(frozen=True)
class IcuSource:
    name: str
    grid: Grid
    window: int
    series: int  # steps that the DGP-VAE paper's probe sees at once
    probe_hours: float
    concepts: Mapping[str, Sequence[str]]  # each clinical concept's variables
    concept_map: str  # who made it, as an adjective
    credit: str
    read_facts: Callable[[Path], StayFacts]
    read_stays: Callable[[Path, Counter[str]], Iterator[RawStay]]  # counts what it drops, by reason
    # For `predict`. A static input that each stay's own file holds is named here, with no values.
    read_static: Callable[[Path], StaticValues] = lambda root: {}
    stay_files: FileSearch | None = None
    notes: Sequence[str] = ()  # for the user, on how the files are read
    # Of a user's table, its `columns`, and `variables` as spelled. Of HiRID, its `stage`.
    layout: dict[str, Any] = field(default_factory=dict)
    # Where the files hold several versions of the data: the one for a model with these settings.
    for_model: Callable[[dict[str, Any]], "IcuSource"] | None = None


def whole_number_ids(file: RawFile, cells: pd.Series) -> np.ndarray:
    if (wrong := ~((cells % 1 == 0) & (cells.abs() < 2**53))).any():
        refuse_cell(file, cells, wrong, "is not a whole-number id", is_id=True)
    return cells.to_numpy(np.int64)


def add_deaths(died: dict[str, float], file: RawFile, ids: pd.Series, deaths: pd.Series) -> None:
    stays = whole_number_ids(file, ids).astype(str).tolist()
    conflicts = [died.setdefault(stay, float(death)) != death for stay, death in zip(stays, deaths, strict=True)]
    if any(conflicts):
        refuse_cell(file, ids, np.array(conflicts), "names a stay that is listed both as alive and as dead", is_id=True)


def stays_of_table(
    file: RawFile, table: pd.DataFrame, ids: np.ndarray, time: str, units_per_minute: int, names: Sequence[str]
) -> Iterator[RawStay]:
    """Group a table with a column for each variable into stays."""
    minutes = table[time].to_numpy() / units_per_minute
    if (wrong := ~((minutes >= 0) & (minutes <= MAX_MINUTE))).any():
        refuse_cell(file, table[time], wrong, f"is not a time from admission to {MAX_STAY_DAYS} days after it")
    values = table[list(names)].to_numpy()
    for stay, rows in table.groupby(ids, sort=False).indices.items():
        yield RawStay(str(stay), minutes[rows], values[rows], file.path)
