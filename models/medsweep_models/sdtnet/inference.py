"""What the three segmenters hand to the registry."""

import math
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.scans.preprocessing import PIXEL_MM_RANGE, SIZE
from medsweep_datasets.scans.stacks import classes_of, view_of
from medsweep_models.protocols.inference import Inference
from medsweep_models.sdtnet.config import Config
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.segmentation.patients import has_heartbeats, labelled_patients, stacks_by_patient
from medsweep_models.segmentation.scores import score_predictions
from medsweep_models.segmentation.wrapper import Segmenter

PIXEL_MARGIN = 3  # times finer or coarser than any scan that was swept. Centimetres for millimetres are 10.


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
    model, about, slices = trial.model, trial.data.manifest.settings, torch.zeros(2, 1, SIZE, SIZE)
    low, high = trial.data.cached(_pixel_range_mm)
    synthesis = {}
    if isinstance(model, SDTNet):
        synthesis["synthesis"] = _Synthesis(model), (slices, torch.zeros(2, 2 + len(GROUPS)))
    return Inference(
        network=_Segmentation(model),
        network_input=slices,
        rescore=partial(score_predictions, data=trial.data, split="validation"),
        extra_networks=synthesis,
        weights=model.state_dict(),
        wrapper=Segmenter,
        settings={
            "view": about["view"],
            "classes": about["classes"],
            "channel": about.get("channel", 0),
            "channels": about.get("channels", 1),
            "pixel_range_mm": [low, high],
            "groups": GROUPS,
            "needs_pathology": isinstance(model, SDTNet) and model.config.condition_on_pathology,
        },
        input_example={
            "image": np.random.default_rng(0).integers(300, size=(12, 10, 2)).astype(np.float32),
            "spacing": np.array([*[math.sqrt(low * high)] * 2, 10], np.float32),
        },
        card=_card(trial),
    )


def _pixel_range_mm(data: Shards) -> tuple[float, float]:
    """The pixel sizes that a registered model takes."""
    patients = chain(stacks_by_patient(data, "train"), stacks_by_patient(data, "validation"))
    sizes = [float(pixel) for stacks in patients for stack in stacks for pixel in stack.spacing[:2]]
    low, high = PIXEL_MM_RANGE
    return max(low, float(f"{min(sizes) / PIXEL_MARGIN:.2g}")), min(high, float(f"{max(sizes) * PIXEL_MARGIN:.2g}"))


def _card(trial: SegmentationTrial) -> str:
    low, high = trial.data.cached(_pixel_range_mm)
    data, counts = trial.data, trial.data.manifest.counts["train"]
    labels = ", ".join(f"{label} `{name}`" for label, name in classes_of(data).items())
    training = f"It trained on {counts['patients']} patients, of whom "
    training += f"{labelled_patients(data, trial.config.label_fraction)} gave masks"
    if has_heartbeats(data):
        volume, scored = "short-axis volume", "at ED and ES"
        labels += " (the right ventricle, the myocardium and the left ventricle)"
        training += f" and {counts['with a cine']} had a cine"
    else:
        volume, scored = f"volume of channel {data.manifest.settings['channel']}", "and a patient's masks"
        training += ". They had no heartbeat to follow, so this is an SDNet" * isinstance(trial.config, Config)
    return f"""\
`predict` takes a dict of two float32 arrays: `image`, one {volume} (X, Y, slices) in the scanner's
units, and `spacing`, its three voxel sizes in mm. It returns `mask` on that grid: {labels}.
It refuses pixels that do not measure {low:g} to {high:g} mm.

The model sees the central {SIZE * view_of(data).pixel_mm:.0f} mm of each slice, and labels all else background.
Intensities are scaled over the whole volume, so pass all of its slices at once. It was not trained on mirrored images.

{training}.
The score is the 3D Dice on the original grid, averaged over the classes {scored}, and then over patients.
"""
