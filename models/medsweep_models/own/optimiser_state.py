"""Any optimiser's state dict as named tensors, for a checkpoint. What is no tensor goes into one as JSON."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_models.protocols.trial import State

_OUTLINE = "optimiser"


def as_tensors(nested: Any) -> State:
    tensors: State = {}

    def outline(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := f"{_OUTLINE}.{len(tensors)}"] = value.detach().to_dense().clone()
            return {"tensor": name}
        if isinstance(value, Mapping):
            return {"dict": [[outline(key), outline(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [*map(outline, value)]}
        if isinstance(value, np.generic | bool | int | float | str | None):
            return value.item() if isinstance(value, np.generic) else value
        raise InputError(
            f"The optimiser's state holds a {type(value).__name__}, and a checkpoint holds only tensors, numbers, "
            "text, lists and dicts."
        )

    text = json.dumps(outline(nested))
    return tensors | {_OUTLINE: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}


def from_tensors(state: State) -> Any:
    def built(outline: dict[str, Any]) -> Any:
        ((kind, content),) = outline.items()
        return (
            state[content].clone() if kind == "tensor" else {"dict": dict, "list": list, "tuple": tuple}[kind](content)
        )

    return json.loads(state[_OUTLINE].numpy(force=True).tobytes(), object_hook=built)
