"""Between a recipe's config dataclass and the plain values of the command line, the journal and MLflow."""

import copyreg
import dataclasses
import pkgutil
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from medsweep.errors import did_you_mean
from medsweep_datasets import InputError

Values = dict[str, Any]

_OF_VALUES = ("value_error", "assertion_error")  # pydantic's kinds for what a config raises itself

# Ray sends a script's own dataclass to its workers by value, which would turn this marker into a real default.
copyreg.pickle(type(dataclasses.MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))


class WrongType(InputError):
    """A setting's name or type is wrong, where any other refusal of a config is of its values."""


def make_config(config_type: type, values: Mapping[str, Any]) -> Any:
    require_fields(config_type, values)
    try:
        config = _adapter(config_type).validate_python(dict(values))
    except ValidationError as error:
        kind = InputError if all(fault["type"] in _OF_VALUES for fault in error.errors()) else WrongType
        raise kind(f"Not a valid configuration: {describe_error(error)}.") from None
    _require_nested_fields(config, values)
    return config


def config_values(config: Any) -> Values:
    config_type: type = type(config)
    return _adapter(config_type).dump_python(config, mode="json")


def require_fields(config_type: type, names: Iterable[str]) -> None:
    known = [field.name for field in dataclasses.fields(config_type)]
    for name in names:
        if name not in known:
            guess = did_you_mean(name.lower(), known)
            raise WrongType(f"Unknown setting {name!r}.{guess} The settings are: {', '.join(known)}.")


def _require_nested_fields(made: Any, given: Any) -> None:
    """pydantic ignores a key that a nested dataclass lacks."""
    if dataclasses.is_dataclass(made) and isinstance(given, Mapping):
        require_fields(type(made), given)
        for name, item in given.items():
            _require_nested_fields(getattr(made, name), item)
    elif isinstance(made, list | tuple) and isinstance(given, list | tuple):
        for one, item in zip(made, given, strict=False):
            _require_nested_fields(one, item)


@cache
def _adapter(config_type: type) -> TypeAdapter:
    return TypeAdapter(config_type)


def describe_error(error: ValidationError) -> str:
    faults = []
    for fault in error.errors():
        field = f"{fault['loc'][0]}: " if fault["loc"] and isinstance(fault["loc"][0], str) else ""
        is_bare_list = isinstance(fault["input"], list) and fault["type"] != "value_error"
        hint = ". To sweep a list of values, write tune.choice([...])" * is_bare_list
        faults.append(field + fault["msg"].removeprefix("Value error, ") + hint)
    return "; ".join(faults)
