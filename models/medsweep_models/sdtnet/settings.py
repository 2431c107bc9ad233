"""What a trial's wrapper is built from, to be scored and to be registered."""

from typing import Any

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.model import SDTNet, UNet
from medsweep_models.segmentation.classes import right_ventricle_among
from medsweep_models.segmentation.settings import scan_settings


def wrapper_settings(model: UNet, batches: Batches, data: Shards) -> dict[str, Any]:
    return {
        **scan_settings(data),
        "landmarks": list(batches.priors.landmarks),
        "organs": list(batches.priors.organs),
        "right_ventricle": right_ventricle_among(data.manifest.settings["classes"]),
        "is_sided": batches.priors.is_sided,
        "trained_on_all_orientations": batches.augmentation.turns,
        "groups": GROUPS,
        "needs_pathology": isinstance(model, SDTNet) and model.config.condition_on_pathology,
    }
