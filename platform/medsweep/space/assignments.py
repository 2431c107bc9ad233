"""`--set`: fixed values, and domains as a script would write them."""

import ast
import re
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError
from ray import tune

from medsweep.space.conditions import When
from medsweep.space.configs import Values, describe_error, require_fields
from medsweep.space.per_channel import PerChannel
from medsweep.space.space import is_drawn
from medsweep_datasets import InputError

_RANGES = [q + name for q in ("", "q") for name in ("uniform", "loguniform", "randint", "lograndint", "randn")]
_MAKERS = {f"tune.{name}": getattr(tune, name) for name in ("choice", "grid_search", *_RANGES)}
_MAKERS |= {"PerChannel": PerChannel, "When": When}
_CODE = re.compile(r"(tune\.\w+|PerChannel|When)\(|[\[{].*\btune\.\w+\(")


def parse_assignments(config_type: type, assignments: Mapping[str, Any] | Sequence[str]) -> Values:
    """Settings by name or as KEY=VALUE. A fixed one gets its field's type, so that 1 and 1.0 name one sweep."""
    values = {}
    for name, given in assignments.items() if isinstance(assignments, Mapping) else _split(assignments):
        require_fields(config_type, [name])
        if isinstance(given, str) and _CODE.match(given):
            given = _from_code(name, given)
        if is_drawn(given):
            values[name] = given
            continue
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
            raise InputError(f"--set {name}={given}: {describe_error(error)}.") from None
    return values


def _split(assignments: Sequence[str]) -> Iterable[tuple[str, str]]:
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        name, equals, text = (part.strip() for part in str(assignment).partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        yield name, text


def _from_code(name: str, code: str) -> Any:
    """It is never run: only literals and calls that make a domain are read."""

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Call() if (maker := ast.unparse(node.func)) in _MAKERS:
                return _MAKERS[maker](*map(read, node.args), **{str(k.arg): read(k.value) for k in node.keywords})
            case ast.Call():
                raise ValueError(f"it may call only {', '.join(_MAKERS)}")
            case ast.List() | ast.Tuple():
                return [*map(read, node.elts)]
            case ast.Dict():
                return {key and read(key): read(item) for key, item in zip(node.keys, node.values, strict=True)}
        return ast.literal_eval(node)

    try:
        return read(ast.parse(code, mode="eval").body)
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"--set {name}={code} is not a domain: {str(error).rstrip('.')}.") from None
