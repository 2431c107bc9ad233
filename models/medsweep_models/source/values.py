"""The values that a module's names have now, which its text does not show if code has changed them since."""

import ast
import hashlib
import inspect
import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medsweep_datasets import InputError
from medsweep_models.source.statements import Name

NO_LITERAL = object()

_MOST_ENTRIES = 4096  # a larger array or container is taken for data, and not for a setting
_DEEPEST = 6


def value_now(module: ModuleType, name: Name) -> Any:
    """As far along the dotted name as plain attributes go. No property runs."""
    value: Any = vars(module).get(name[0])
    for attribute in name[1:]:
        inner = None if isinstance(value, ModuleType) else inspect.getattr_static(value, attribute, None)
        if inner is None or callable(inner) or hasattr(inner, "__get__"):
            break
        value = inner
    return value


def as_setting(value: Any, depth: int = 0) -> Any:
    """Its numbers and words, or None if it has none. Paths are left out, since they differ between machines."""
    if isinstance(value, nn.Module):  # such as a teacher, whose weights the script has loaded
        return [*map(tensor_hash, value.parameters())] or None
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return value.tolist() if depth == 0 and np.prod(value.shape) <= _MOST_ENTRIES else None
    if isinstance(value, bool | int | float | str):
        return None if isinstance(value, str) and os.sep in value else value
    if isinstance(value, Namespace | SimpleNamespace) or (is_dataclass(value) and not isinstance(value, type)):
        value = getattr(value, "__dict__", None)
    if (
        not isinstance(value, Mapping | list | tuple | set | frozenset)
        or len(value) > _MOST_ENTRIES
        or depth > _DEEPEST
    ):
        return None
    ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
    entries = ordered.items() if isinstance(ordered, Mapping) else enumerate(ordered)
    found = ((as_setting(key, depth + 1), as_setting(item, depth + 1)) for key, item in entries)
    return [entry for entry in found if entry[1] is not None] or None


def tensor_hash(tensor: Tensor) -> str:
    return hashlib.sha256(
        tensor.detach().cpu().to_dense().flatten().contiguous().view(torch.uint8).numpy().data
    ).hexdigest()


def literal_in(statements: Sequence[ast.stmt]) -> Any:
    """The value that a name's one statement writes out, or NO_LITERAL."""
    match statements:
        case [ast.Assign(targets=[ast.Name()], value=written)]:
            try:
                return ast.literal_eval(written)
            except (ValueError, TypeError):
                return NO_LITERAL
    return NO_LITERAL


def require_current(function: FunctionType, module_name: str) -> None:
    """After `from helper import f`, reloading `helper` leaves `f` as it was, while the file has the new one."""
    module = sys.modules.get(module_name)
    if not module or module.__name__ == "__main__":
        return
    held, current = inspect.unwrap(function), inspect.unwrap(vars(module).get(function.__name__, function))
    is_same_name = isinstance(current, FunctionType) and current.__qualname__ == getattr(held, "__qualname__", None)
    if is_same_name and current.__code__ != held.__code__:
        raise InputError(
            f"{module.__name__} was reloaded, and the recipe still has its earlier {function.__name__}. "
            "Import that again and make the recipe again, or restart Python."
        )
