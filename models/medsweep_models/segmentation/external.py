"""A registered segmenter on patients that it was not swept on."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from medsweep_datasets import InputError, Shards
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scans.nifti import predict_along
from medsweep_datasets.scans.stacks import labelled_classes
from medsweep_datasets.shards.manifest import SPLITS, Scored, Split
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score, joined
from medsweep_models.segmentation.classes import Classes, has_name, listed, match_classes
from medsweep_models.segmentation.patients import require_scans
from medsweep_models.segmentation.scores import ScoredVolume, foreground_of, predicted_volumes, score_volumes


def method(model: RegisteredModel, data: Shards, split: Scored) -> str:
    return "Volume Dice on each scan's own grid. Classes are matched by name where both have one, or else by number."


def objectives(model: RegisteredModel, data: Shards) -> list[list[Objective]]:
    names = "dice", *(f"dice_{name}" for name in foreground_of(data).values())
    return [[Objective(name, "max") for name in names]]


def score(model: RegisteredModel, data: Shards, split: Scored) -> dict[str, Score]:
    if split != "all":
        return {"model": _score(model, data, split)}
    return {"model": joined([_score(model, data, own) for own in SPLITS if data.manifest.splits[own]])}


def _score(model: RegisteredModel, data: Shards, split: Split) -> Score:
    """Over the data's classes. One that only the model has counts as background."""
    require_scans(data)
    _require_the_models_channel(model, data)
    known = {label: name for label, name in labelled_classes(model.settings).items() if label}
    wanted = foreground_of(data)
    matches = match_classes(known, wanted)
    if not data.manifest.splits[split]:
        raise InputError(f"The {split} split of {data.manifest.name} is empty.")
    translation = np.zeros(max(known) + 1, np.uint16)
    translation[list(matches.values())] = list(matches)
    # For each class that was matched by number, how many of its true voxels got each of the model's labels.
    covering: dict[int, Counter[int]] = defaultdict(Counter)
    unnamed = [label for label, name in wanted.items() if not has_name(name) and has_name(known[label])]

    predict = partial(predict_along, model.predict, model.settings["axes"], data.manifest.settings.get("axes", ""))

    def translated() -> Iterator[list[ScoredVolume]]:
        for volumes in predicted_volumes(predict, data, split):
            for mask, truth, _ in volumes:
                for label in unnamed:
                    covering[label].update(dict(enumerate(np.bincount(mask[truth == label]).tolist())))
            yield [volume._replace(mask=translation[volume.mask]) for volume in volumes]

    found = score_volumes(translated(), data, split)
    _refuse_another_order(covering, known)
    return found


def _require_the_models_channel(model: RegisteredModel, data: Shards) -> None:
    """Scans with as many channels as the model's are taken to order them alike, as `medsweep predict` takes them."""
    trained, given = model.settings, data.manifest.settings
    if given.get("channels") == trained["channels"] and given["channel"] != trained["channel"]:
        raise InputError(
            f"{data.manifest.name} holds channel {given['channel']}, and this model takes another. "
            f"Prepare it again with --channel {trained['channel']}."
        )


def _refuse_another_order(covering: dict[int, Counter[int]], known: Classes) -> None:
    """Masks whose classes have no names may number them otherwise, and would score 0 however good the model is."""
    for label, voxels in covering.items():
        for other, count in voxels.items():
            if other not in (0, label) and count > voxels.total() / 2:
                raise InputError(
                    f"The data's classes have no names, and most of its label {label} is what this model calls "
                    f"{listed({other: known[other]})}. Name them in a dataset.json, as the model does "
                    f"({', '.join(known.values())}), and prepare the data again."
                )
