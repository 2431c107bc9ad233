"""A user's segmenter as its registered model runs it: on each scan's own grid."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_datasets.scans.stacks import classes_of, view_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.inputs import batch_shape
from medsweep_models.own.parts import named
from medsweep_models.own.scans.wrapper import OwnSegmenter
from medsweep_models.protocols.inference import SCORE_TOLERANCE, Inference
from medsweep_models.protocols.trial import Score
from medsweep_models.segmentation.patients import stacks_by_patient
from medsweep_models.segmentation.scores import score_predictions
from medsweep_models.segmentation.settings import made_up_scan, scan_settings

if TYPE_CHECKING:
    from medsweep_models.own.trial import ModuleTrial

SCAN_DICE = "scan_dice"


def with_scan_dice(score: Score, trial: "ModuleTrial", split: Split) -> Score:
    """The registered model's own Dice, beside the user's metrics on the shards' grid."""
    network = trial.model.network.eval()

    @torch.no_grad()
    def run(images: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(images).to(trial.device)).cpu().numpy()

    if math.isnan(score.metrics[trial.parts.objective.name]):
        return score
    dice = score_predictions(OwnSegmenter(run, _settings(trial)).predict, trial.data, split).metrics["dice"]
    return replace(score, metrics=score.metrics | {SCAN_DICE: dice})


def on_raw_volumes(trial: "ModuleTrial") -> Inference:
    settings, view, data = _settings(trial), view_of(trial.data), trial.data

    def rescore(predict: Callable[[Any], Any]) -> Score:
        score, dice = trial.score("validation"), score_predictions(predict, data, "validation").metrics["dice"]
        if not abs(dice - score.metrics[SCAN_DICE]) <= SCORE_TOLERANCE:
            raise InputError(
                f"The exported model's Dice is {dice:.5f} where the trial's was {score.metrics[SCAN_DICE]:.5f}, so it "
                "is not registered."
            )
        return score

    (low, high), axes = settings["pixel_range_mm"], settings["axes"]
    stored = f"along {axes}, as `medsweep predict` turns it" if axes else "as the training scans were"
    labels = ", ".join(f"{label} `{name}`" for label, name in classes_of(data).items())
    card = f"""\
`predict` takes a dict of two float32 arrays: `image`, one volume (X, Y, slices) in the scanner's units, and `spacing`,
its three voxel sizes in mm. It returns `mask` on that grid: {labels}.
It refuses pixels that do not measure {low:g} to {high:g} mm. The volume must be stored {stored}.

`{SCAN_DICE}` is the 3D Dice of these masks on the original grid, averaged over the classes and then over patients. The
other scores are the recipe's own, on the shards' grid.
"""
    return Inference(
        network=trial.model.network,
        network_input=torch.zeros(2, *trial.examples("validation").shape),
        rescore=rescore,
        dynamic_axes=(0, 2, 3) if view.finds_heart else (0, 2) if settings["takes_volumes"] else (0,),
        wrapper=OwnSegmenter,
        packages=("scipy",),
        settings=settings,
        input_example=made_up_scan(settings, slices=trial.examples("validation").shape[1]),
        card=card,
    )


@torch.no_grad()
def _settings(trial: "ModuleTrial") -> dict[str, Any]:
    first, classes = trial.examples("validation").first.to(trial.device), len(classes_of(trial.data))
    images = _as_in_the_shards(trial, first.patients[0], first.inputs)
    outputs = trial.model.network.eval()(torch.cat([images, 100 * images, -100 * images]))
    if outputs.shape[2:] != images.shape[2:] or outputs.shape[1] not in (classes, 1 if classes == 2 else classes):
        raise InputError(
            f"With raw_units, the network must give a channel for each of the {classes} classes, the background first. "
            f"This one takes {batch_shape(images)} and gives {batch_shape(outputs)}."
        )
    unchanged = {"is_sided": True, "landmarks": [], "organs": [], "right_ventricle": None}
    unused = {"trained_on_all_orientations": False, "groups": [], "needs_pathology": False}
    own = {"takes_volumes": images.ndim == 5, "gives_probabilities": bool(((outputs >= 0) & (outputs <= 1)).all())}
    return scan_settings(trial.data) | unchanged | unused | own


def _as_in_the_shards(trial: "ModuleTrial", patient: str, images: Any) -> Tensor:
    """The first validation example, if it is one of its patient's slices or volumes."""
    data, source = trial.data, named("examples", trial.parts.examples)
    if isinstance(images, Tensor) and images.ndim in (4, 5) and images.shape[1] == 1:
        if images.ndim == 5 and view_of(data).finds_heart:
            raise InputError("A model of cardiac shards finds the heart slice by slice, so it must take slices.")
        by_patient = zip(data.manifest.splits["validation"], stacks_by_patient(data, "validation"), strict=True)
        frames = (frame for own, stacks in by_patient if own == patient for stack in stacks for frame in stack.frames)
        given = images[0, 0].cpu().numpy()
        for frame in frames:
            if any(np.array_equal(given, one) for one in (frame if images.ndim == 4 else [frame])):
                return images[:1]
    raise InputError(
        f"With raw_units, {source} must give validation scans as `labelled_slices` or `labelled_volumes` does, which "
        "is as the shards hold them. Only training examples may be cropped or augmented. Scale them in the network."
    )
