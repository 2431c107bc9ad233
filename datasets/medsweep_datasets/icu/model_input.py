"""Raw files as the rows that a registered model takes: `stay`, `minute` and the variables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.source import RawStay
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.raw.cells import plain
from medsweep_datasets.raw.files import DiskFile
from medsweep_datasets.raw.tables import columns_among

CELLS_AT_ONCE = 5_000_000

_MODELS_OWN = Layout(stay="stay", time="minute")


def model_inputs(stays: Iterable[RawStay], grid: Grid) -> Iterator[pd.DataFrame]:
    """Batches of whole stays."""

    def size(stay: RawStay) -> int:
        return max(len(stay.minutes), int(stay.minutes.max()) // grid.step_minutes) * len(grid.variables)

    for batch in groups_of_size(stays, size, CELLS_AT_ONCE):
        rows = pd.DataFrame(np.concatenate([stay.values for stay in batch]), columns=grid.names)
        rows.insert(0, "stay", np.repeat([stay.id for stay in batch], [len(stay.minutes) for stay in batch]))
        rows.insert(1, "minute", np.concatenate([stay.minutes for stay in batch]))
        yield rows


def layout_of_input(
    raw: Path, trained_on: dict[str, Any] | None, given: dict[str, Any], ignore: Sequence[str]
) -> Layout:
    """That of the model's training table or else the model's own, as far as the file has it and no flag differs.

    The order of day and month is never taken over: it belongs to whoever saved a file.
    """
    trained = Layout(**trained_on) if trained_on else _MODELS_OWN
    layout = replace(trained, label=None, patient=None, dates=None)
    names = [*layout.columns, *_MODELS_OWN.columns, *given.values()]
    found = columns_among(DiskFile(raw), names) if raw.is_file() else set()
    if not found >= {layout.stay, layout.time} and found >= set(_MODELS_OWN.columns):
        layout = _MODELS_OWN
    if not found & {layout.variable, layout.value}:
        layout = replace(layout, variable=None, value=None)
    if layout.day not in found:
        layout = replace(layout, day=None)
    if plain(given.get("time", layout.time)) != plain(layout.time):
        layout = replace(layout, time_unit=None, day=None, is_elapsed=False)
    inputs = [name for name in trained.inputs if plain(name) not in map(plain, ignore)]
    return replace(layout, **given, inputs=inputs, ignore=ignore)


def left_out_in_training(trained_on: dict[str, Any] | None) -> list[str]:
    """The columns and variables of the model's training table that were not its inputs."""
    layout = Layout(**trained_on) if trained_on else _MODELS_OWN
    return [*layout.columns, *layout.ignore]
