"""Which module scores a registered model on other data. Each has `score`, `objectives` and `method`."""

from importlib import import_module
from typing import Any

from medsweep_datasets import InputError
from medsweep_datasets.registered import RegisteredModel

_PACKAGE_OF_KIND = {"icu-series": "icu", "scans": "segmentation"}


def scorer_of(model: RegisteredModel) -> Any:
    if (package := _PACKAGE_OF_KIND.get(model.kind)) is None:
        raise InputError(
            "Only ICU models and segmenters can be evaluated. Load this one with mlflow.pyfunc.load_model."
        )
    return import_module(f"medsweep_models.{package}.external")
