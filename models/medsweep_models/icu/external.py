"""A registered ICU model on stays that it was not swept on."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.stays import KIND, grid_of, has_labels
from medsweep_datasets.raw.cells import plain
from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu import recipe
from medsweep_models.icu.inference import encoding_through
from medsweep_models.icu.objectives import BASELINES, PER_PATIENT
from medsweep_models.icu.scores import patient_scores
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score

METHOD = "The model is frozen. Where there are labels, the probe is fitted on this data set's training split."

_CPU = torch.device("cpu")


def objectives(data: Shards) -> list[Objective]:
    return [objective for objective in PER_PATIENT if not objective.why_not_on(data)]


def score(model: Any, config: dict[str, Any], settings: dict[str, Any], data: Shards, split: Split) -> dict[str, Score]:
    grid, name = model.grid, data.manifest.name
    if data.manifest.kind == KIND and _meaning(grid_of(data)) != _meaning(grid):
        raise InputError(
            f"{name} has other variables, scales or steps than this model takes: {', '.join(grid.names)}, "
            f"every {grid.step_minutes} minutes."
        )
    scored = SimpleNamespace(window=settings["window"], probe_hours=config.get("probe_hours"))
    recipe.check(scored, data)
    if not has_labels(data) and not model.decoder:
        raise InputError(
            f"{name} has no labels, and this model has no decoder to impute with. Prepare it with --label."
        )
    ours, theirs = (
        {name: torch.tensor(v) for name, v in of.items()} for of in (settings["scaling"], data.manifest.scaling)
    )
    own_mean = (ours["mean"] - theirs["mean"]) / theirs["std"]
    through = encoding_through(lambda rows: model.predict(rows.set_axis(["stay", "minute", *grid.names], axis=1)), data)

    def encode(windows: Tensor) -> Tensor:
        """Shards fill what was never measured with their mean, 0. The model would fill it with its own."""
        return through(torch.where(windows == 0, own_mean, windows))

    def decode(latents: Tensor) -> Tensor:
        return own_mean + torch.from_numpy(model.decoder(latents[0].numpy()))[None] * ours["std"] / theirs["std"]

    baselines = {baseline.name: baseline.score(scored, data, 0, _CPU, split) for baseline in BASELINES}
    return {
        "model": patient_scores(encode, decode, scored, data, split, _CPU)[0],
        **{name: found for name, found in baselines.items() if found.metrics},
    }


def _meaning(grid: Grid) -> object:
    return [(plain(variable.name), variable.scale) for variable in grid.variables], grid.step_minutes
