"""What the three segmenters hand to the registry."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS, labelled_count, read_patients
from medsweep_datasets.cardiac.preprocessing import PIXEL_MM, SIZE
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.trial import Score
from medsweep_models.sdtnet.evaluation import mean_dice
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.sdtnet.wrapper import CardiacSegmenter


class _Segmentation(nn.Module):
    def __init__(self, model: UNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model.segment(x).softmax(1)


class _Synthesis(nn.Module):
    def __init__(self, model: SDTNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        """The image, and then the classes' probabilities."""
        image, logits = self.model.synthesise(x, self.model.anatomy(x), code)
        return torch.cat([image, logits.softmax(1)], dim=1)


def inference(trial: SegmentationTrial) -> Inference:
    model, slices = trial.model, torch.zeros(2, 1, SIZE, SIZE)
    synthesis = {}
    if isinstance(model, SDTNet):
        synthesis["synthesis"] = _Synthesis(model), (slices, torch.zeros(2, 2 + len(GROUPS)))
    return Inference(
        network=_Segmentation(model),
        network_input=slices,
        rescore=partial(_rescore, trial.data),
        extra_networks=synthesis,
        weights=model.state_dict(),
        wrapper=CardiacSegmenter,
        settings={
            "groups": GROUPS,
            "needs_pathology": isinstance(model, SDTNet) and model.config.condition_on_pathology,
        },
        input_example={
            "image": np.random.default_rng(0).integers(300, size=(12, 10, 2)).astype(np.float32),
            "spacing": np.array([1.5, 1.5, 10], np.float32),
        },
        card=_card(trial),
    )


def _rescore(data: Shards, predict: Callable[[Any], Any]) -> Score:
    dice = []
    for patient in read_patients(data, "validation"):
        masks = [predict({"image": image, "spacing": patient.spacing})["mask"] for image in patient.original_images]
        dice.append(mean_dice(masks, patient.original_masks))
    return Score({"dice": fmean(value for value in dice if not np.isnan(value))})


def _card(trial: SegmentationTrial) -> str:
    counts = trial.data.manifest.counts["train"]
    labelled = labelled_count(counts["patients"], trial.config.label_fraction)
    return f"""\
`predict` takes a dict of two float32 arrays: `image`, one short-axis volume (X, Y, slices) in the scanner's
units, and `spacing`, its three voxel sizes in mm. It returns `mask` on that grid: 0 background, 1 right
ventricle, 2 myocardium, 3 left ventricle.

The model sees the central {SIZE * PIXEL_MM:.0f} mm of each slice, and labels all else background. Intensities are
scaled over the whole volume, so pass all of its slices at once. It was not trained on mirrored images.

It trained on {counts["patients"]} patients, of whom {labelled} gave masks and {counts["with a cine"]} had a cine.
The score is the 3D Dice on the original grid, averaged over three classes at ED and ES, and then over patients.
"""
