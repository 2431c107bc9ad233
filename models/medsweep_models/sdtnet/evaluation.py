"""Runs a trial's networks on a split, and scores their masks and SDTNet's synthesis."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.indices import volumes_of
from medsweep_datasets.cardiac.patients import GROUPS, Patient
from medsweep_datasets.scans.preprocessing import Resampler
from medsweep_datasets.scans.stacks import Stack, view_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.metrics.dice import slice_dice
from medsweep_models.protocols.trial import Score
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.segmentation.patients import stacks_by_patient
from medsweep_models.segmentation.scores import (
    Row,
    ScoredVolume,
    defined_mean,
    foreground_of,
    mean_dice,
    over_patients,
    patient_scores,
)

_SLICES_AT_ONCE = 32


@torch.no_grad()
def evaluate(model: UNet, data: Shards, split: Split, device: torch.device) -> Score:
    """In plain float32, as the registered model runs."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        rows = [_score_patient(model, stacks, data, device) for stacks in stacks_by_patient(data, split)]
    score = over_patients(rows, data.manifest.splits[split])
    metrics, columns = score.metrics, score.per_patient
    # The paper averages over slices, and not over patients.
    metrics["slice_dice"] = (columns["slice_dice"] * columns["slices"]).mean().item() / metrics.pop("slices")
    return score


def _score_patient(model: UNet, stacks: Sequence[Stack], data: Shards, device: torch.device) -> Row:
    volumes, slices, foreground = [], [], foreground_of(data)
    for stack in stacks:
        resampler = Resampler(stack.original_masks.shape[1:], stack.spacing, view_of(data))
        frames = torch.from_numpy(stack.frames[stack.labelled, :, None]).to(device, torch.float32)
        for frame, small_truth, truth in zip(frames, stack.masks, stack.original_masks, strict=True):
            batches = (model.segment(batch).softmax(1).cpu().numpy() for batch in frame.split(_SLICES_AT_ONCE))
            small, masks = zip(*((batch.argmax(1), resampler.mask_out(batch)) for batch in batches), strict=True)
            slices += slice_dice(np.concatenate(small), small_truth).tolist()
            volumes.append(ScoredVolume(np.concatenate(masks, axis=-1), truth, stack.spacing))

    row = patient_scores(volumes, data) | {"slice_dice": defined_mean(slices), "slices": len(slices)}
    if isinstance(model, SDTNet) and isinstance(stack, Patient):
        row |= _synthesis_scores(model, stack, frames, resampler, volumes[0].mask, foreground)
    return row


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
        row[f"{name}_dice"] = mean_dice([ScoredVolume(mask, truth, spacing)], labels)
        row[f"{name}_lv_esv_ml_error"] = abs(volumes_of(mask, spacing)["lv"] - volumes_of(truth, spacing)["lv"])
    return row
