"""What each way of using unlabelled patients is worth with 6% of the labels. It never opens the test split."""

import time
from typing import Any

import numpy as np
import torch

from benchmarks.timing import default_device, describe_device, new_parser, write_json
from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import read_patients
from medsweep_models import sdtnet
from medsweep_models.sdtnet.evaluation import on_arrays
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.segmentation.cleaning import without_strays
from medsweep_models.segmentation.patients import labelled_patients
from medsweep_models.segmentation.scores import ScoredVolume, mean_dice
from medsweep_models.segmentation.wrapper import in_batches

FRACTION, ORGANS = 0.06, (1, 2, 3)
COMMON: dict[str, Any] = {"peak_rate": 4e-3, "patch_share": 0.75, "augmentation": "strong", "supervised_loss": "batch"}
TEACHER = {"teacher_cycles": 0.5}
START = {"warmup_cycles": 0.7, "ramp_cycles": 0.05}
SDTNET = {"lambda2": 0.05, "lambda3": 0.2, "lambda_kl": 0.01, "detach_target": True, "transformer": "warp", **TEACHER}
VARIANTS: dict[str, tuple[type[sdtnet.UNetConfig], dict[str, Any]]] = {
    "unet": (sdtnet.UNetConfig, {}),
    "teacher": (sdtnet.UNetConfig, TEACHER),
    "consistency": (sdtnet.UNetConfig, {"consistency": True, **START}),
    "sdtnet": (sdtnet.Config, {**SDTNET, **START, "soft_anatomy": True}),
    "hard-identity": (sdtnet.Config, {**SDTNET, **START, "transformer": "identity"}),
    "cold": (sdtnet.Config, SDTNET),
}
SHOWN = ("dice", "synthesis_dice", "copy_ed_dice")


def unlabelled_dice(trial: SegmentationTrial) -> float:
    """On the training patients whose masks it has not seen, in one pass over their stored slices.

    They are more than the validation patients, and hold the rarer hearts. A teacher has seen their images.
    """
    network, scores = on_arrays(trial.model.probabilities, trial.device), []
    for patient in list(read_patients(trial.data, "train"))[labelled_patients(trial.data, FRACTION) :]:
        with torch.autocast(trial.device.type, torch.bfloat16, enabled=trial.dtype == torch.bfloat16):
            masks = [in_batches(network, frame).argmax(1) for frame in patient.frames[patient.labelled]]
        pairs = zip(masks, patient.masks, strict=True)
        volumes = [ScoredVolume(without_strays(mask, ORGANS), truth, patient.spacing) for mask, truth in pairs]
        scores.append(mean_dice(volumes, ORGANS))
    return float(np.mean(scores))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Shards, help="a folder of cardiac shards")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--device", type=torch.device, default=default_device())
    options, results = parser.parse_args(), {}
    torch.set_num_threads(1)
    print(describe_device(options.device))
    for name in options.variants:
        kind, own = VARIANTS[name]
        config = kind(**sdtnet.quick_settings(kind) | COMMON | own, label_fraction=FRACTION, cycle_steps=options.steps)
        trial, start = SegmentationTrial(config, options.data, 0, options.device), time.perf_counter()
        for _ in range(options.steps):
            trial.step()
        metrics, seconds = trial.score("validation").metrics, time.perf_counter() - start
        results[name] = {key: metrics[key] for key in SHOWN if key in metrics}
        results[name] |= {"unlabelled_dice": unlabelled_dice(trial), "seconds": seconds}
        print(f"{name}:", ", ".join(f"{key} {value:.3f}" for key, value in results[name].items()), flush=True)
    write_json(options.json, results)


if __name__ == "__main__":
    main()
