"""Scores for each patient, on the scan's original grid, so that the model's input size is not the yardstick."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.indices import clinical_indices, volumes_of
from medsweep_datasets.scans.stacks import classes_of, millilitres
from medsweep_datasets.shards.manifest import Split
from medsweep_models.metrics.dice import volume_dice
from medsweep_models.metrics.hausdorff import hd95
from medsweep_models.protocols.trial import Score
from medsweep_models.segmentation.patients import has_heartbeats, stacks_by_patient

Row = dict[str, float]

MISSED_EF_ERROR = 100.0  # in points: the whole range of an ejection fraction


class ScoredVolume(NamedTuple):
    mask: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray


def foreground_of(data: Shards) -> dict[int, str]:
    return {label: name for label, name in classes_of(data).items() if label}


def score_predictions(predict: Callable[[Any], Any], data: Shards, split: Split) -> Score:
    """A registered model's Dice."""
    return score_volumes(predicted_volumes(predict, data, split), data, split)


def predicted_volumes(predict: Callable[[Any], Any], data: Shards, split: Split) -> Iterator[list[ScoredVolume]]:
    """For each patient, a registered model's mask of every labelled volume."""
    for stacks in stacks_by_patient(data, split):
        yield [
            ScoredVolume(predict({"image": image, "spacing": stack.spacing})["mask"], truth, stack.spacing)
            for stack in stacks
            for image, truth in zip(stack.original_images, stack.original_masks, strict=True)
        ]


def score_volumes(patients: Iterable[Sequence[ScoredVolume]], data: Shards, split: Split) -> Score:
    """The Dice of each of the split's patients, in its order."""
    rows = [_dice_scores(volumes, foreground_of(data)) for volumes in patients]
    return over_patients(rows, data.manifest.splits[split])


def mean_dice(volumes: Sequence[ScoredVolume], labels: Iterable[int]) -> float:
    """Over these classes and volumes."""
    return defined_mean(volume_dice(mask == label, truth == label) for label in labels for mask, truth, _ in volumes)


def over_patients(rows: Sequence[Row], patients: Sequence[str]) -> Score:
    columns = {name: torch.tensor([row[name] for row in rows], dtype=torch.float64) for name in rows[0]}
    # NaN stands only where the truth has nothing to measure. A miss has a value, so it stays in the mean.
    metrics = {name: (c.sum() if name == "hd95_undefined" else c.nanmean()).item() for name, c in columns.items()}
    return Score(metrics, patients, columns)


def patient_scores(volumes: Sequence[ScoredVolume], data: Shards) -> Row:
    """One patient's Dice, distances, and errors in clinical indices or volumes."""
    foreground = foreground_of(data)
    errors = _index_errors(volumes) if has_heartbeats(data) else _volume_errors(volumes, foreground)
    return _dice_scores(volumes, foreground) | _distances(volumes, foreground) | errors


def _dice_scores(volumes: Sequence[ScoredVolume], foreground: dict[int, str]) -> Row:
    by_class = {f"dice_{name}": mean_dice(volumes, [label]) for label, name in foreground.items()}
    return {"dice": mean_dice(volumes, foreground), **by_class}


def _distances(volumes: Sequence[ScoredVolume], foreground: dict[int, str]) -> Row:
    row, undefined = {}, 0
    for label, name in foreground.items():
        pairs = [(mask == label, truth == label, spacing) for mask, truth, spacing in volumes]
        row[f"hd95_{name}_mm"] = defined_mean(hd95(*pair) for pair in pairs)
        undefined += sum(bool(found.any() != true.any()) for found, true, _ in pairs)
    return {**row, "hd95_undefined": undefined}


def _index_errors(ed_and_es: Sequence[ScoredVolume]) -> Row:
    masks, truths, (spacing, _) = zip(*ed_and_es, strict=True)
    found, true = (clinical_indices(*(volumes_of(mask, spacing) for mask in pair)) for pair in (masks, truths))
    missed = {name for name in true if math.isnan(found[name]) and not math.isnan(true[name])}
    return {f"{name}_error": MISSED_EF_ERROR if name in missed else abs(found[name] - true[name]) for name in true}


def _volume_errors(volumes: Sequence[ScoredVolume], foreground: dict[int, str]) -> Row:
    pairs = [[millilitres(either, spacing, foreground) for either in masks] for *masks, spacing in volumes]
    names = foreground.values()
    return {f"{name}_ml_error": defined_mean(abs(ours[name] - true[name]) for ours, true in pairs) for name in names}


def defined_mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan
