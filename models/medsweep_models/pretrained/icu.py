"""A registered ICU model's preprocessing, applied to other shards."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from medsweep_datasets import InputError, Shards
from medsweep_datasets.errors import blaming
from medsweep_datasets.icu.preprocessing import Grid, Variable, scale_and_fill
from medsweep_datasets.icu.static import static_inputs_of
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.stays import grid_of, onto_edges, to_raw_units
from medsweep_datasets.icu.unit_check import UnitCheck
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu.matching import model_columns
from medsweep_models.pretrained.step_inputs import OnStepInputs
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.source.extraction import extracted_source


def on_stays(bare: Pretrained, model: RegisteredModel, data: Shards) -> Pretrained:
    """With a network that takes the data's `step_inputs`, whichever of them the model knows and in whatever order."""
    places, settings = model_columns(model, data), bare.settings
    if not data.manifest.stay_lengths:
        raise InputError(f"{data.manifest.name} has format 1, which cannot be rescaled. Prepare it again.")
    variables = Grid.from_dict(settings["grid"]).names
    static = [column for one in _static_inputs(settings) for column in one.columns]
    ours = [column for one in static_inputs_of(data.manifest) for column in one.columns]
    values = [places.index(place) if place in places else -1 for place in range(len(variables))]
    columns = [*values, *(own + len(places) if own >= 0 else -1 for own in values)]
    columns += [2 * len(places) + ours.index(column) if column in ours else -1 for column in static]

    whole = [{"columns": range(settings.get("network_width", len(variables))), "has_steps": True, "dtype": "float32"}]
    theirs = settings.get("inputs", whole)
    layout = [{**one, "columns": [columns[column] for column in one["columns"]]} for one in theirs]
    names, taken = [*variables, *variables, *static], (column for one in theirs for column in one["columns"])
    absent = ", ".join(dict.fromkeys(names[column] for column in taken if columns[column] < 0))
    notes = [f"{data.manifest.name} lacks {absent}, which it takes as unknown."] * bool(absent)
    rescaled = replace(bare, preprocess=partial(Rescaled, settings=settings, places=places), notes=notes)
    if bare.source is None:
        return rescaled
    call = f"OnStepInputs(new_bare_network(), {layout!r}, {2 * len(places) + len(ours)})"
    source = f"{bare.source}\nnew_bare_network = new_network\n{extracted_source(OnStepInputs)}\n"
    weights = {f"network.{name}": weight for name, weight in bare.weights.items()}
    return replace(rescaled, source=f"{source}def new_network():\n    return {call}\n", weights=weights)


class Rescaled(Shards):
    """The same stays and columns, with a model's ranges, logarithms, means and deviations wherever it has any.

    `places` has each variable's place among the model's, or -1.
    """

    def __init__(self, whole: Shards, settings: dict[str, Any], places: list[int]) -> None:
        self._whole, self._loaded, manifest = whole, {}, whole.manifest
        ours, theirs = Grid.from_dict(manifest.settings["grid"]), Grid.from_dict(settings["grid"]).variables

        def known(models: list[Any], own: list[Any]) -> list[Any]:
            return [models[place] if place >= 0 else one for place, one in zip(places, own, strict=True)]

        variables = map(_as_the_models, ours.variables, known([*theirs], [*ours.variables]))
        self._grid = replace(ours, variables=tuple(variables))
        self._usual = settings["usual"] and {
            end: known(limits, [None] * len(places)) for end, limits in settings["usual"].items()
        }
        numbers = {one.name: one for one in _static_inputs(settings) if not one.categories}
        static = [one if one.categories else numbers.get(one.name, one) for one in static_inputs_of(manifest)]
        self.manifest = replace(
            manifest,
            settings=manifest.settings | {"grid": asdict(self._grid), "static": [*map(asdict, static)]},
            scaling={name: known(settings["scaling"][name], own) for name, own in manifest.scaling.items()},
        )

    def read(self, split: Split) -> Iterator[dict[str, np.ndarray]]:
        grid, check = self._grid, UnitCheck(grid_of(self), self._usual)
        for shard in self._whole.read(split):
            firsts = np.cumsum(shard["lengths"]) - shard["lengths"]
            raw = np.where(shard["observed"], to_raw_units(self._whole, shard["values"]), np.nan)
            raw = onto_edges(self._whole, raw, *grid.bounds)
            check.add(raw, firsts)
            gridded = grid.place_at(np.arange(len(raw)), grid.measurements(raw))
            values = scale_and_fill(gridded, **self.manifest.scaling, firsts=firsts)
            static = {"static": self._static(shard["static"])} if "static" in shard else {}
            yield shard | {"values": values, "observed": ~np.isnan(gridded), **static}
        if split == "train":
            with blaming(f"{self.manifest.name} does not suit the pretrained model"):
                check.verify()

    def _static(self, stored: np.ndarray) -> np.ndarray:
        static, column = stored.copy(), 0
        for old, new in zip(static_inputs_of(self._whole.manifest), static_inputs_of(self.manifest), strict=True):
            if old != new:  # 0 stands for unknown in both
                static[:, column] = [new.encode(old.mean + old.std * x if x else None)[0] for x in stored[:, column]]
            column += len(old.columns)
        return static


def _static_inputs(settings: dict[str, Any]) -> list[StaticInput]:
    return [StaticInput(**fields) for fields in settings["static"].values()]


def _as_the_models(own: Variable, models: Variable) -> Variable:
    low, high = max(own.low, models.low), min(own.high, models.high)
    return Variable(own.name, own.unit or models.unit, low, high, models.scale)
