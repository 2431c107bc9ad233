from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.types.schema import AnyType, ColSpec, Schema, TensorSpec


def signature(example: Any, output: Any, free_axes: tuple[int, ...]) -> ModelSignature:
    """Input columns take any type: a `double` column would refuse the int64 that pandas makes of whole numbers."""
    if isinstance(example, pd.DataFrame):
        inputs = Schema([ColSpec(AnyType(), name) for name in example.columns])
    elif isinstance(example, np.ndarray):
        shape = [-1 if axis in (0, *free_axes) else size for axis, size in enumerate(example.shape)]
        inputs = Schema([TensorSpec(example.dtype, shape)])
    else:
        inputs = _schema(example)
    return ModelSignature(inputs, _schema(output))


def _schema(example: Any) -> Schema:
    """Named arrays take any size: the wrapper checks them, with a message that quotes no patient's data."""
    if isinstance(example, Mapping):
        return Schema([TensorSpec(array.dtype, [-1] * array.ndim, name) for name, array in example.items()])
    return infer_signature(example).inputs
