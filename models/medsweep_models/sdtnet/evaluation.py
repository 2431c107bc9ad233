"""Scores for each patient, on the scan's original grid, so that the model's input size is not the yardstick."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.indices import clinical_indices, volumes_of
from medsweep_datasets.cardiac.patients import GROUPS, Patient
from medsweep_datasets.scans.preprocessing import Resampler
from medsweep_datasets.scans.stacks import Stack, classes_of, millilitres, view_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.metrics.dice import slice_dice, volume_dice
from medsweep_models.metrics.hausdorff import hd95
from medsweep_models.protocols.trial import Score
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.sdtnet.patients import has_heartbeats, stacks_by_patient

Row = dict[str, float]

MISSED_EF_ERROR = 100.0  # in points: the whole range of an ejection fraction

_SLICES_AT_ONCE = 32


class Outcome(NamedTuple):
    mask: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray


def foreground_of(data: Shards) -> dict[int, str]:
    return {label: name for label, name in classes_of(data).items() if label}


@torch.no_grad()
def evaluate(model: UNet, data: Shards, split: Split, device: torch.device) -> Score:
    """In plain float32, as the registered model runs."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        rows = [_score_patient(model, stacks, data, device) for stacks in stacks_by_patient(data, split)]
    score = _over_patients(rows, data.manifest.splits[split])
    metrics, columns = score.metrics, score.per_patient
    # The paper averages over slices, and not over patients.
    metrics["slice_dice"] = (columns["slice_dice"] * columns["slices"]).mean().item() / metrics.pop("slices")
    return score


def score_predictions(predict: Callable[[Any], Any], data: Shards, split: Split) -> Score:
    """A registered model's Dice."""
    return score_outcomes(predicted_outcomes(predict, data, split), data, split)


def predicted_outcomes(predict: Callable[[Any], Any], data: Shards, split: Split) -> Iterator[list[Outcome]]:
    """For each patient, a registered model's mask of every labelled volume."""
    for stacks in stacks_by_patient(data, split):
        yield [
            Outcome(predict({"image": image, "spacing": stack.spacing})["mask"], truth, stack.spacing)
            for stack in stacks
            for image, truth in zip(stack.original_images, stack.original_masks, strict=True)
        ]


def score_outcomes(patients: Iterable[Sequence[Outcome]], data: Shards, split: Split) -> Score:
    """The Dice of each of the split's patients, in its order."""
    rows = [_dice_scores(outcomes, foreground_of(data)) for outcomes in patients]
    return _over_patients(rows, data.manifest.splits[split])


def mean_dice(outcomes: Sequence[Outcome], labels: Iterable[int]) -> float:
    """Over these classes and volumes."""
    return _defined_mean(volume_dice(mask == label, truth == label) for label in labels for mask, truth, _ in outcomes)


def _over_patients(rows: Sequence[Row], patients: Sequence[str]) -> Score:
    columns = {name: torch.tensor([row[name] for row in rows], dtype=torch.float64) for name in rows[0]}
    # NaN stands only where the truth has nothing to measure. A miss has a value, so it stays in the mean.
    metrics = {name: (c.sum() if name == "hd95_undefined" else c.nanmean()).item() for name, c in columns.items()}
    return Score(metrics, patients, columns)


def _score_patient(model: UNet, stacks: Sequence[Stack], data: Shards, device: torch.device) -> Row:
    outcomes, slices, foreground = [], [], foreground_of(data)
    for stack in stacks:
        resampler = Resampler(stack.original_masks.shape[1:], stack.spacing, view_of(data))
        frames = torch.from_numpy(stack.frames[stack.labelled, :, None]).to(device, torch.float32)
        for frame, small_truth, truth in zip(frames, stack.masks, stack.original_masks, strict=True):
            batches = (model.segment(batch).softmax(1).cpu().numpy() for batch in frame.split(_SLICES_AT_ONCE))
            small, masks = zip(*((batch.argmax(1), resampler.mask_out(batch)) for batch in batches), strict=True)
            slices += slice_dice(np.concatenate(small), small_truth).tolist()
            outcomes.append(Outcome(np.concatenate(masks, axis=-1), truth, stack.spacing))

    row = _dice_scores(outcomes, foreground) | _distances(outcomes, foreground)
    row |= _index_errors(outcomes) if has_heartbeats(data) else _volume_errors(outcomes, foreground)
    row |= {"slice_dice": _defined_mean(slices), "slices": len(slices)}
    if isinstance(model, SDTNet) and isinstance(stack, Patient):
        row |= _synthesis_scores(model, stack, frames, resampler, outcomes[0].mask, foreground)
    return row


def _dice_scores(outcomes: Sequence[Outcome], foreground: dict[int, str]) -> Row:
    by_class = {f"dice_{name}": mean_dice(outcomes, [label]) for label, name in foreground.items()}
    return {"dice": mean_dice(outcomes, foreground), **by_class}


def _distances(outcomes: Sequence[Outcome], foreground: dict[int, str]) -> Row:
    row, undefined = {}, 0
    for label, name in foreground.items():
        pairs = [(mask == label, truth == label, spacing) for mask, truth, spacing in outcomes]
        row[f"hd95_{name}_mm"] = _defined_mean(hd95(*pair) for pair in pairs)
        undefined += sum(bool(found.any() != true.any()) for found, true, _ in pairs)
    return {**row, "hd95_undefined": undefined}


def _index_errors(ed_and_es: Sequence[Outcome]) -> Row:
    masks, truths, (spacing, _) = zip(*ed_and_es, strict=True)
    found, true = (clinical_indices(*(volumes_of(mask, spacing) for mask in pair)) for pair in (masks, truths))
    missed = {name for name in true if math.isnan(found[name]) and not math.isnan(true[name])}
    return {f"{name}_error": MISSED_EF_ERROR if name in missed else abs(found[name] - true[name]) for name in true}


def _volume_errors(outcomes: Sequence[Outcome], foreground: dict[int, str]) -> Row:
    pairs = [[millilitres(either, spacing, foreground) for either in masks] for *masks, spacing in outcomes]
    names = foreground.values()
    return {f"{name}_ml_error": _defined_mean(abs(ours[name] - true[name]) for ours, true in pairs) for name in names}


def _synthesis_scores(
    model: SDTNet, patient: Patient, frames: Tensor, resampler: Resampler, ed_mask: np.ndarray, labels: Iterable[int]
) -> Row:
    """ES as synthesised from ED, and ED unchanged, each against the real ES."""
    (ed, es), truth, spacing, row = frames, patient.original_masks[1], patient.spacing, {}
    code = ed.new_tensor([0, 1, *np.eye(len(GROUPS))[patient.group.item()]]).expand(len(ed), -1)
    image, logits = model.synthesise(ed, model.anatomy(ed), code)
    synthesised = resampler.mask_out(logits.softmax(1).cpu().numpy())
    for name, frame, mask in (("synthesis", image, synthesised), ("copy_ed", ed, ed_mask)):
        row[f"{name}_image_error"] = (frame - es).abs().mean().item()
        row[f"{name}_dice"] = mean_dice([Outcome(mask, truth, spacing)], labels)
        row[f"{name}_lv_esv_ml_error"] = abs(volumes_of(mask, spacing)["lv"] - volumes_of(truth, spacing)["lv"])
    return row


def _defined_mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan
