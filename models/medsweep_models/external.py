"""Which module scores a registered model on other data. Each has `score`, `objectives` and its `METHOD`."""

from importlib import import_module
from typing import Any

from medsweep_datasets import InputError

_PACKAGE_OF_WRAPPER = {"LatentTrajectories": "icu", "Segmenter": "sdtnet"}


def scorer_of(wrapper: Any) -> Any:
    if (package := _PACKAGE_OF_WRAPPER.get(type(wrapper).__name__)) is None:
        raise InputError(
            "Only ICU models and segmenters can be evaluated. Load this one with mlflow.pyfunc.load_model."
        )
    return import_module(f"medsweep_models.{package}.external")
