from dataclasses import fields
from typing import Any

from medsweep_datasets import InputError, Shards
from medsweep_models.protocols.recipe import Objective, Recipe
from medsweep_models.sdtnet.config import Config, SDNetConfig, UNetConfig
from medsweep_models.sdtnet.inference import inference
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.segmentation.patients import require_scans
from medsweep_models.training.replicas import require_even_shares

_TASK = ("label_fraction", "real_masks")
# The paper's configuration keeps the sweep's size, rate and augmentation, so that the two train on the same budget.
_PAPER = (
    *("lambda0", "lambda1", "lambda2", "lambda3", "lambda_kl"),
    *("anatomy_channels", "modality_dim", "condition_on_pathology", "consistency"),
    *("supervised_loss", "warmup_cycles", "ramp_cycles", "teacher_cycles", "soft_anatomy", "transformer"),
)


def check(config: UNetConfig, data: Shards) -> None:
    require_scans(data)
    manifest = data.manifest
    for split, patients in manifest.splits.items():
        if not patients:
            raise InputError(
                f"The {split} split of {manifest.name} is empty. A sweep needs 3 patients with masks who are not in a "
                "given test set, and in ACDC they must be of one group."
            )


def check_workers(config: UNetConfig, workers: int) -> None:
    require_even_shares(config.batch_size, workers, least=2)  # the modality encoder's batch norm needs two
    if isinstance(config, Config) and config.share_frames and config.batch_size // workers % 2:
        raise InputError(f"share_frames needs whole pairs, and --workers {workers} leaves each an odd batch.")


def examples(trial: SegmentationTrial) -> dict[str, Any]:
    from medsweep_models.sdtnet.pictures import pictures  # late, so that training does without Pillow

    return pictures(trial)


def _recipe(name: str, config: type[UNetConfig]) -> Recipe:
    defaults = {field.name: field.default for field in fields(config)}
    return Recipe(
        name=name,
        config=config,
        objectives=(Objective("dice", "max"),),
        build=SegmentationTrial,
        check=check,
        check_workers=check_workers,
        paper={field: defaults[field] for field in _PAPER if field in defaults},
        task=tuple(field for field in _TASK if field in defaults),
        cycle="cycle_steps",
        inference=inference,
        examples=examples,
    )


RECIPE = _recipe("sdtnet", Config)
SDNET_RECIPE = _recipe("sdnet", SDNetConfig)
UNET_RECIPE = _recipe("unet", UNetConfig)
