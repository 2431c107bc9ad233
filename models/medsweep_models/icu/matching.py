"""Whether a data set's variables mean what a registered ICU model's do."""

import numpy as np
import pandas as pd

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.hirid import stage_of
from medsweep_datasets.icu.model_input import left_out_in_training
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.renamed import ignore_flags
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.static import static_columns
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.stays import KIND, grid_of, onto_edges, stays_of_split
from medsweep_datasets.raw.names import plain
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.shards.manifest import Scored, splits_in


def model_columns(model: RegisteredModel, data: Shards, needs_its_scales: bool = False) -> list[int]:
    """For each of the data's variables, its place among the model's, or -1 if its training left that one out.

    Refuses data that the model would misread. It reads raw units, so a scale matters only for what it decodes.
    """
    name = data.manifest.name
    if data.manifest.kind != KIND:
        raise InputError(f"This model takes ICU time series, and {name} holds {data.manifest.kind}.")
    ours, theirs = Grid.from_dict(model.settings["grid"]), grid_of(data)
    places = {plain(variable): place for place, variable in enumerate(ours.names)}
    faults, left_out = [], {*map(plain, left_out_in_training(model.settings["columns"]))}
    if (stage := model.settings["stage"]) and stage_of(data.manifest) not in (stage, None):
        faults.append(f"It is from HiRID's {stage_of(data.manifest)} stage. Prepare it with --stage {stage}.")
    if theirs.step_minutes != ours.step_minutes:
        faults.append(f"Its step is {theirs.step_minutes} minutes. Prepare it with --step {ours.step_minutes}m.")
    if unknown := [variable for variable in theirs.names if plain(variable) not in {*places, *left_out}]:
        absent = [variable for variable in ours.names if plain(variable) not in map(plain, theirs.names)]
        renaming = f" It lacks the model's {', '.join(absent)}: rename any that is one of those." * bool(absent)
        faults.append(f"The model does not know {', '.join(unknown)}.{renaming} To leave them out, prepare it with")
        faults.append(f"  {ignore_flags(unknown)}")
    for given in theirs.variables:
        if (place := places.get(plain(given.name))) is None:
            continue
        known = ours.variables[place]
        if known.unit and given.unit and _unit(known.unit) != _unit(given.unit):
            faults.append(f"{given.name} is in {given.unit}, and the model takes {known.unit}. Convert it.")
        if known.scale != given.scale and needs_its_scales:
            faults.append(f"{given.name} has the scale {given.scale}. Give it {known.scale} in --concepts.")
    if faults:
        raise InputError("\n  ".join([f"{name} is not what this model was trained on:", *faults]))
    return [places.get(plain(variable), -1) for variable in theirs.names]


def as_model_rows(model: RegisteredModel, data: Shards, rows: pd.DataFrame) -> pd.DataFrame:
    """The data's `raw_rows` under the model's names. What the data lacks, or the model does not know, is empty."""
    grid, places = Grid.from_dict(model.settings["grid"]), np.array(model_columns(model, data))
    raw = onto_edges(data, rows[grid_of(data).names].to_numpy(), *(edge[places] for edge in grid.bounds))
    values = np.full((len(rows), len(grid.names)), np.nan)
    values[:, places[places >= 0]] = raw[:, places >= 0]
    table = rows[["stay", "minute"]].join(pd.DataFrame(values, rows.index, grid.names))
    for column, own in model_static(model, data).items():
        categories = model.settings["static"][column]["categories"]
        table[column] = np.nan if own is None else rows[own].where(rows[own].isin(categories) | (not categories))
    return table


def model_static(model: RegisteredModel, data: Shards) -> dict[str, str | None]:
    """For each of the model's static columns, the data's. None if it has no such input, or none of its categories."""
    theirs, found = {one.name: (column, one) for column, one in static_columns(data).items()}, {}
    for column, ours in model.settings["static"].items():
        own, one = theirs.get(ours["name"], (None, None))
        is_alike = one and ({*one.categories} & {*ours["categories"]} or not (one.categories or ours["categories"]))
        found[column] = own if is_alike else None
    return found


def unknown_static(model: RegisteredModel, data: Shards, split: Scored) -> list[str]:
    """A sentence on the static inputs that the model does not get. Refuses categories that are spelled otherwise."""
    splits = [own for own in splits_in(split) if data.manifest.splits[own]]
    static = np.concatenate([stays_of_split(data, own).static for own in splits]) != 0
    inputs, counts = static_columns(data), []
    is_set = pd.DataFrame(static, columns=[name for one in inputs.values() for name in one.columns])
    for column, own in model_static(model, data).items():
        ours, known = StaticInput(**model.settings["static"][column]), 0
        if own:
            known = is_set[[name for name in ours.columns if name in is_set]].any(axis=1).sum()
            if 2 * known < is_set[inputs[own].columns].any(axis=1).sum():
                raise InputError(
                    f"Most values of {ours.name} in {data.manifest.name} are none of the model's: "
                    f"{', '.join(ours.categories)}. Write them so, or prepare it with {ignore_flags([ours.name])}."
                )
        counts += [f"{ours.name} in {len(static) - known:,}"] * bool(known < len(static))
    return [
        f"Of {len(static):,} stays, the model takes for unknown: {', '.join(counts)}. That includes what the shards "
        f"left out for having under {FEWEST_PATIENTS} training patients, which `medsweep predict` would read."
    ] * bool(counts)


def _unit(written: str) -> str:
    return "".join(written.casefold().split())
