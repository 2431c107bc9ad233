"""Runs a trial's networks on a split as its registered model would, and scores their masks and SDTNet's synthesis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.indices import volumes_of
from medsweep_datasets.cardiac.patients import CLASSES, GROUPS, VIEWS, Patient
from medsweep_datasets.scans.preprocessing import Resampler
from medsweep_datasets.scans.stacks import Stack
from medsweep_datasets.shards.manifest import Split
from medsweep_models.metrics.dice import slice_dice
from medsweep_models.protocols.trial import Score
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.segmentation.patients import stacks_by_patient
from medsweep_models.segmentation.scores import (
    Row,
    ScoredVolume,
    defined_mean,
    mean_dice,
    over_patients,
    patient_scores,
)
from medsweep_models.segmentation.wrapper import Segmented, Segmenter
from medsweep_models.training.precision import without_tf32


def on_arrays(network: Callable[..., Tensor], device: torch.device) -> Callable[..., np.ndarray]:
    @torch.no_grad()
    def run(*inputs: np.ndarray) -> np.ndarray:
        return network(*(torch.from_numpy(array).to(device) for array in inputs)).cpu().numpy()

    return run


def evaluate(model: UNet, settings: dict[str, Any], data: Shards, split: Split, device: torch.device) -> Score:
    """In plain float32, and through the registered model's wrapper, which `settings` are for."""
    segmenter = Segmenter(on_arrays(model.probabilities, device), settings)
    movers = {}
    if isinstance(model, SDTNet):
        movers = {"synthesis": on_arrays(model.synthesise, device), "decoded_ed": on_arrays(model.rebuild, device)}
    with without_tf32():
        rows = [_score_patient(segmenter, movers, stacks, data) for stacks in stacks_by_patient(data, split)]
    score = over_patients(rows, data.manifest.splits[split])
    metrics, columns = score.metrics, score.per_patient
    # The paper averages over slices, and not over patients.
    metrics["slice_dice"] = (columns["slice_dice"] * columns["slices"]).mean().item() / metrics.pop("slices")
    return score


def _score_patient(segmenter: Segmenter, movers: Mapping[str, Callable], stacks: Sequence[Stack], data: Shards) -> Row:
    volumes, slices = [], []
    for stack in stacks:
        found = [segmenter.segment(image, stack.spacing) for image in stack.original_images]
        for one, truth in zip(found, stack.original_masks, strict=True):
            volumes.append(ScoredVolume(one.mask, truth, stack.spacing))
            slices += slice_dice(*(_slices_of(mask, stack) for mask in (one.mask, truth))).tolist()

    row = patient_scores(volumes, data) | {"slice_dice": defined_mean(slices), "slices": len(slices)}
    if movers and isinstance(stack, Patient):
        row |= _synthesis_scores(segmenter, movers, stack, found[0])
    return row


def _slices_of(mask: np.ndarray, stack: Stack) -> np.ndarray:
    """A heart's are scored on the paper's grid, whichever grid the model has."""
    if isinstance(stack, Patient):
        return Resampler(mask.shape, stack.spacing, VIEWS["paper"]).mask_in(mask)
    return np.moveaxis(mask, -1, 0)


def _synthesis_scores(segmenter: Segmenter, movers: Mapping[str, Callable], patient: Patient, at_ed: Segmented) -> Row:
    """ES as synthesised from ED, ED unchanged, and ED as the decoder rebuilds it, each against the real ES."""
    (ed, es), truth, spacing = patient.original_images, patient.original_masks[1], patient.spacing
    code = [0, 1, *np.eye(len(GROUPS))[patient.group.item()]]
    made = {name: segmenter.move(ed, spacing, at_ed, network, code) for name, network in movers.items()}
    made["copy_ed"] = ed, at_ed.mask
    window, pose = segmenter.window(ed, spacing, at_ed), at_ed.pose
    _, intensity = window.image_in(pose.apply(ed))
    row = {}
    for name, (image, mask) in made.items():
        errors = np.abs(intensity.apply(image) - intensity.apply(es))
        row[f"{name}_image_error"] = float(pose.apply(errors).mean(where=window.seen(), dtype=np.float64))
        if name != "decoded_ed":
            row[f"{name}_dice"] = mean_dice([ScoredVolume(mask, truth, spacing)], range(1, len(CLASSES)))
            row[f"{name}_lv_esv_ml_error"] = abs(volumes_of(mask, spacing)["lv"] - volumes_of(truth, spacing)["lv"])
    return row
