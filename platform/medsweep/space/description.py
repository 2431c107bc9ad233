"""The stored form of a space."""

import ast
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.tune.search.sample import (
    Categorical,
    Domain,
    Float,
    Function,
    Integer,
    LogUniform,
    Normal,
    Quantized,
    Sampler,
    Uniform,
)

from medsweep.space.conditions import When
from medsweep.space.configs import Values
from medsweep.space.per_channel import PerChannel
from medsweep_datasets import InputError
from medsweep_models.source.syntax import syntax_of

# The name and the fields that a sweep's identity stores for each. They are ours, and must not follow Ray's.
_STORED_FORMS: dict[type, tuple[str, tuple[str, ...]]] = {
    Float: ("Float", ("lower", "upper", "sampler")),
    Integer: ("Integer", ("lower", "upper", "sampler")),
    Categorical: ("Categorical", ("categories", "sampler")),
    Function: ("Function", ("func",)),
    Uniform: ("Uniform", ()),
    LogUniform: ("LogUniform", ()),
    Normal: ("Normal", ("mean", "sd")),
    Quantized: ("Quantized", ("sampler", "q")),
    PerChannel: ("PerChannel", ("domain", "count")),
    When: ("When", ("entry", "conditions")),
}


def describe(value: Any) -> Any:
    """Plain JSON that is equal for equal spaces. A domain's `repr` holds an address and hides its sampler."""
    if isinstance(value, Domain | Sampler | PerChannel | When):
        return describe(_stored_form(value))
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        return describe(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if inspect.isfunction(value):
        return ast.unparse(syntax) if (syntax := syntax_of(value)) else inspect.getsource(value).strip()
    raise InputError(f"A space holds numbers, text, lists and Ray Tune's domains, not a {type(value).__name__}.")


def _stored_form(entry: Domain | Sampler | PerChannel | When) -> Values:
    """A user's own subclass is known only by its name and its attributes."""
    attributes = vars(entry)
    for kind, (name, fields) in _STORED_FORMS.items():
        if isinstance(entry, kind) and type(entry).__module__ == kind.__module__:
            return {"type": name, **{field: attributes[field] for field in fields if field in attributes}}
    return {"type": type(entry).__qualname__, **attributes}
