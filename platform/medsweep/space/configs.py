"""Between a recipe's config dataclass and the plain values of the command line, the journal and MLflow."""

import copyreg
import dataclasses
import pkgutil
import typing
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from medsweep.errors import did_you_mean
from medsweep_datasets import InputError

Values = dict[str, Any]

# Ray sends a script's own dataclass to its workers by value, which would turn this marker into a real default.
copyreg.pickle(type(dataclasses.MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))


def make_config(config_type: type, values: Mapping[str, Any]) -> Any:
    require_fields(config_type, values)
    try:
        return _adapter(config_type).validate_python(dict(values))
    except ValidationError as error:
        raise InputError(f"Not a valid configuration: {_describe(error)}.") from None


def config_values(config: Any) -> Values:
    config_type: type = type(config)
    return _adapter(config_type).dump_python(config, mode="json")


def require_fields(config_type: type, names: Iterable[str]) -> None:
    known = [field.name for field in dataclasses.fields(config_type)]
    for name in names:
        if name not in known:
            guess = did_you_mean(name.lower(), known)
            raise InputError(f"Unknown setting {name!r}.{guess} The settings are: {', '.join(known)}.")


def parse_assignments(config_type: type, assignments: Mapping[str, Any] | Sequence[str]) -> Values:
    """Settings by name or as KEY=VALUE, each converted to its field's type, so that 1 and 1.0 name one sweep."""
    values = {}
    for name, given in assignments.items() if isinstance(assignments, Mapping) else _split(assignments):
        require_fields(config_type, [name])
        annotation = typing.get_type_hints(config_type)[name]
        options, written = (annotation, *typing.get_args(annotation)), given
        if isinstance(given, str) and type(None) in options and given.lower() == "none":
            written = None
        elif isinstance(given, str) and any(typing.get_origin(option) in (tuple, list) for option in options):
            written = [item.strip() for item in given.strip("[]()").split(",")]
        try:
            adapter: TypeAdapter = TypeAdapter(annotation)
            values[name] = adapter.validate_python(written)
        except ValidationError as error:
            raise InputError(f"--set {name}={given}: {_describe(error)}.") from None
    return values


def _split(assignments: Sequence[str]) -> Iterable[tuple[str, str]]:
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        name, equals, text = (part.strip() for part in str(assignment).partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        yield name, text


@cache
def _adapter(config_type: type) -> TypeAdapter:
    return TypeAdapter(config_type)


def _describe(error: ValidationError) -> str:
    faults = []
    for fault in error.errors():
        field = f"{fault['loc'][0]}: " if fault["loc"] and isinstance(fault["loc"][0], str) else ""
        is_bare_list = isinstance(fault["input"], list) and fault["type"] != "value_error"
        hint = ". To sweep a list of values, write tune.choice([...])" * is_bare_list
        faults.append(field + fault["msg"].removeprefix("Value error, ") + hint)
    return "; ".join(faults)
