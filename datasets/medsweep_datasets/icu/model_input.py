"""Raw files as the rows that a registered model takes: `stay`, `minute` and the variables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.batching import groups_of_size
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.source import RawStay
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.table.layout import ROLES_BY_FILE, Layout, layout_fields
from medsweep_datasets.icu.table.sources import Paths
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.table_files import tables_at
from medsweep_datasets.raw.tables import columns_among

CELLS_AT_ONCE = 5_000_000

_MODELS_OWN = Layout(stay="stay", time="minute")


def model_inputs(
    stays: Iterable[RawStay], grid: Grid, static: Sequence[str] = (), last_minute: float = 0
) -> Iterator[pd.DataFrame]:
    """Batches of whole stays, with these static columns. One that ends before `last_minute` gets an empty row."""

    def extended(stay: RawStay) -> RawStay:
        if stay.minutes.max() >= last_minute:
            return stay
        values = np.pad(stay.values, ((0, 1), (0, 0)), constant_values=np.nan)
        return replace(stay, minutes=np.append(stay.minutes, last_minute), values=values)

    def size(stay: RawStay) -> int:
        return max(len(stay.minutes), int(stay.minutes.max()) // grid.step_minutes) * len(grid.variables)

    for batch in groups_of_size(map(extended, stays), size, CELLS_AT_ONCE):
        rows = pd.DataFrame(np.concatenate([stay.values for stay in batch]), columns=grid.names)
        lengths = [len(stay.minutes) for stay in batch]
        rows.insert(0, "stay", np.repeat([stay.id for stay in batch], lengths))
        rows.insert(1, "minute", np.concatenate([stay.minutes for stay in batch]))
        of_stays = pd.DataFrame([stay.static for stay in batch], range(len(batch)), static)
        yield pd.concat([rows, of_stays.iloc[np.repeat(range(len(batch)), lengths)].reset_index(drop=True)], axis=1)


def layout_of_input(
    paths: Paths,
    trained_on: dict[str, Any] | None,
    flags: dict[str, Any],
    ignore: Sequence[str],
    wanted: Mapping[str, StaticInput],
) -> Layout:
    """That of the model's training tables or else the model's own, as far as the files have it and no flag differs.

    How dates, numbers and text are written is never taken over: it belongs to whoever saved a file.
    """
    trained, given = Layout(**trained_on) if trained_on else _MODELS_OWN, layout_fields(flags)
    no_style: dict[str, Any] = dict.fromkeys(("dates", "time_format", "decimal", "encoding"))
    layout = replace(trained, label=None, patient=None, split_by=None, inputs=(), **no_style)
    names = [*layout.columns, *_MODELS_OWN.columns, *(name for role in ROLES_BY_FILE for name in _listed(flags, role))]
    files = (file for path in paths.series for file in tables_at(path, flags.get("encoding")))
    found = {name for file in files for name in columns_among(file, names)}

    def has(role: str) -> bool:
        return not found.isdisjoint(layout.names_of(role))

    if not (has("stay") and has("time")) and found >= set(_MODELS_OWN.columns):
        layout = replace(_MODELS_OWN, missing=layout.missing)
    if not (has("variable") or has("value")):
        layout = replace(layout, variable=None, value=None)
    if not has("day"):
        layout = replace(layout, day=None)
    if plain(given.get("time", layout.time)) != plain(layout.time):
        layout = replace(layout, time_unit=None, day=None, is_elapsed=False)
    others = {role: names for role, names in layout.other_names.items() if role not in given}
    given |= {
        "other_names": others | given.get("other_names", {}),
        "missing": [*layout.missing, *flags.get("missing", ())],
    }
    # Labels are never read, and patients only to join a static table.
    label, patient = given.pop("label", None), given.pop("patient", trained.patient)
    static = (file for path in paths.static for file in tables_at(path, flags.get("encoding")))
    is_joined = patient and any(columns_among(file, [patient, *layout.columns]) == {patient} for file in static)
    unread = filter(
        None,
        [
            label,
            None if is_joined else patient,
            *(name for name in given.pop("inputs", ()) if plain(name) not in wanted),
        ],
    )
    given |= {
        "inputs": [*wanted],
        "categories": [name for c, one in wanted.items() if one.categories for name in (c, one.name)],
    }
    return replace(layout, **given, patient=patient if is_joined else None, ignore=[*ignore, *unread])


def _listed(flags: dict[str, Any], role: str) -> list[str]:
    return [flags[role]] if isinstance(flags.get(role), str) else flags.get(role, [])


def left_out_in_training(trained_on: dict[str, Any] | None) -> list[str]:
    """The columns and variables of the model's training tables that were not its variables."""
    layout = Layout(**trained_on) if trained_on else _MODELS_OWN
    return [*layout.columns, *layout.ignore, *layout.inputs]
