"""What a registered model declares of its input and output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.types.schema import Schema, TensorSpec


def signature(output: Any, params: Mapping[str, Any]) -> ModelSignature:
    """It has no inputs: MLflow would check them, and its refusals quote the patients' data, also when serving."""
    declared: Any = infer_signature(params=dict(params)).params if params else None
    if isinstance(output, Mapping):
        specs = [TensorSpec(array.dtype, [-1] * array.ndim, name) for name, array in output.items()]
        return ModelSignature(outputs=Schema([*specs]), params=declared)
    return ModelSignature(outputs=infer_signature(output).inputs, params=declared)


def input_form_of(example: Any, free_axes: Sequence[int], optional: Sequence[str] = ()) -> dict[str, Any]:
    """What `in_input_form` checks in MLflow's place. A size of -1 is any."""
    if isinstance(example, pd.DataFrame):
        return {"columns": [name for name in example if name not in optional], "optional": [*optional]}
    if isinstance(example, np.ndarray):
        shape = [-1 if axis in (0, *free_axes) else size for axis, size in enumerate(example.shape)]
        return {"array": {"dtype": example.dtype.name, "shape": shape}}
    if isinstance(example, Mapping):
        return {"arrays": {name: {"dtype": one.dtype.name, "shape": [-1] * one.ndim} for name, one in example.items()}}
    return {}
