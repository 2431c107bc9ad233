"""What the three segmenters hand to the registry."""

from functools import partial

import torch
from torch import Tensor, nn

from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.scans.stacks import classes_of, view_of
from medsweep_models.protocols.inference import Inference
from medsweep_models.sdtnet.config import Config
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.segmentation.patients import has_heartbeats, labelled_patients
from medsweep_models.segmentation.scores import score_predictions
from medsweep_models.segmentation.settings import made_up_scan
from medsweep_models.segmentation.wrapper import Segmenter


class _Segmentation(nn.Module):
    def __init__(self, model: UNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model.probabilities(x)


class _Synthesis(nn.Module):
    def __init__(self, model: SDTNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        return self.model.synthesise(x, code)


def inference(trial: SegmentationTrial) -> Inference:
    model, size = trial.model, view_of(trial.data).size
    slices, synthesis = torch.zeros(2, 1, size, size), {}
    if isinstance(model, SDTNet):
        synthesis["synthesis"] = _Synthesis(model), (slices, torch.zeros(2, 2 + len(GROUPS)))
    return Inference(
        network=_Segmentation(model),
        network_input=slices,
        dynamic_axes=(0, 2, 3),
        rescore=partial(score_predictions, data=trial.data, split="validation"),
        extra_networks=synthesis,
        weights=model.state_dict(),
        wrapper=Segmenter,
        packages=("scipy",),
        settings=trial.settings,
        input_example=made_up_scan(trial.settings),
        card=_card(trial),
    )


def _card(trial: SegmentationTrial) -> str:
    low, high = trial.settings["pixel_range_mm"]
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

{_what_it_sees(trial)}
Intensities are scaled over the volume, so pass all of its slices at once.

{training}.
The score is the 3D Dice on the original grid, averaged over the classes {scored}, and then over patients.
"""


def _what_it_sees(trial: SegmentationTrial) -> str:
    view, axes = view_of(trial.data), trial.settings["axes"]
    if view.finds_heart:
        field = f"The model finds the heart, and segments the {view.size * view.pixel_mm:.0f} mm around it."
    else:
        field = f"The model sees each slice's central {view.field * view.pixel_mm:.0f} mm, and no class beyond."
    if trial.settings["is_sided"]:
        stored = f"along {axes}, as `medsweep predict` turns it" if axes else "as the training scans were"
        return f"{field}\nTwo of its classes are mirror images, so the volume must be stored {stored}."
    turned = f"{field}\nThe volume may be mirrored or turned within its slices, which may be in either order."
    if has_heartbeats(trial.data) or not axes:
        return f"{turned}\nSlices that are not on the third axis must be over twice as thick as a pixel is wide."
    return f"{turned}\nThe slices must be those of a volume along {axes}, to which `medsweep predict` turns a file."
