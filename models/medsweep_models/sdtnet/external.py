"""A registered segmenter on patients that it was not swept on."""

from typing import Any

from medsweep_datasets import InputError, Shards
from medsweep_datasets.scans.stacks import classes_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score
from medsweep_models.sdtnet.evaluation import foreground_of, score_predictions
from medsweep_models.sdtnet.patients import require_scans

METHOD = "Volume Dice on each scan's own grid. Classes are matched by their labels' numbers."


def objectives(data: Shards) -> list[Objective]:
    return [Objective(name, "max") for name in ("dice", *(f"dice_{name}" for name in foreground_of(data).values()))]


def score(model: Any, config: dict[str, Any], settings: dict[str, Any], data: Shards, split: Split) -> dict[str, Score]:
    require_scans(data)
    if not (labels := classes_of(data).keys()) <= model.classes.keys():
        raise InputError(f"{data.manifest.name} has the labels {[*labels]}, and this model knows {[*model.classes]}.")
    if not data.manifest.splits[split]:
        raise InputError(f"The {split} split of {data.manifest.name} is empty.")
    return {"model": score_predictions(model.predict, data, split)}
