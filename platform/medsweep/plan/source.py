"""A hash of what a recipe computes: its networks, losses and scores, with all the code and values that they use.

Code in a file is followed by its text. A notebook has no file, so there names are followed to their values.
"""

import hashlib
import sys
from collections.abc import Collection, Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property, partial
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import torch

from medsweep.plan.definitions import ChangedGlobals, Definitions
from medsweep_datasets import Shards
from medsweep_models import Objective, Recipe
from medsweep_models.source.statements import form_of, global_names, names_read
from medsweep_models.source.syntax import syntax_of
from medsweep_models.source.values import require_current, tensor_hash

_OF_A_CLASS_ONLY = ("__doc__", "__module__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__", "_abc_impl")


class Source(NamedTuple):
    """`hash` covers all that trains and scores a recipe's trials and, after a "+", any exact scores."""

    hash: str
    changed_globals: ChangedGlobals  # which a worker's own import of their modules would miss


def source_of(recipe: Recipe, loaded_weights: Collection[str] = ()) -> Source:
    parts = [
        recipe.config,
        recipe.build,
        recipe.packing and recipe.packing.build,
        recipe.paper,
        *sorted(loaded_weights),
    ]
    found = [_Fingerprint([*parts, *recipe.objectives, *recipe.baselines])]
    found += [_Fingerprint([recipe.exact.measure])] if recipe.exact else []
    return Source(
        "+".join(one.digest for one in found), {k: v for one in found for k, v in one.changed_globals.items()}
    )


def is_same_source(recorded: str, current: str) -> bool:
    """Exact scores that a sweep has no record of may be added to it."""
    return recorded in (current, current.partition("+")[0])


class _Fingerprint:
    def __init__(self, parts: list[Any]) -> None:
        self._definitions = Definitions({"medsweep_models", *_packages_of(parts)} - {"torch", *sys.stdlib_module_names})
        self._open: set[int] = set()  # the values that are being described, to end a cycle
        self._code: dict[Any, str] = {}  # each function and class is described once
        self.digest = _digest([self._describe(parts), sorted(self._definitions.found)])
        self.changed_globals = self._definitions.changed

    def _describe(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str):
            return value
        if id(value) in self._open:
            return "itself"
        self._open.add(id(value))
        if not isinstance(value, type | FunctionType):
            digest = _digest(self._of_value(value))
        elif not (digest := self._code.get(value, "")):
            digest = _digest(self._of_class(value) if isinstance(value, type) else self._of_function(value))
            self._code[value] = digest
        self._open.remove(id(value))
        return digest

    def _of_value(self, value: Any) -> Any:
        match value:
            case bytes():
                return hashlib.sha256(value).hexdigest()
            case torch.Tensor():
                return [str(value.dtype), value.shape, tensor_hash(value)]
            case set() | frozenset():
                return sorted(repr(self._describe(item)) for item in value)
            case list() | tuple():
                return [self._describe(item) for item in value]
            case dict() | MappingProxyType():
                return [(self._describe(key), self._describe(item)) for key, item in value.items()]
            case Objective():
                return [value.name, value.direction, self._describe(value.statistic)]
            case Shards():
                return value.manifest.digest
            case ModuleType():
                self._definitions.add(value.__name__, ())
                return value.__name__
            case CodeType():
                return self._describe([value.co_code, value.co_names, value.co_consts])
            case property() | cached_property():
                return self._describe(getattr(value, "fget", None) or vars(value)["func"])
        if (callable(value) and hasattr(value, "__wrapped__")) or isinstance(value, classmethod):
            return self._describe(value.__wrapped__)
        if is_dataclass(value):
            return self._describe([type(value), *(getattr(value, field.name, None) for field in fields(value))])
        try:  # what pickle would store of it
            stored = value.__reduce_ex__(4)
        except Exception:
            return self._describe(type(value))
        return self._describe([list(part) if isinstance(part, Iterator) else part for part in stored])

    def _of_class(self, kind: type) -> Any:
        module, name = kind.__module__, kind.__qualname__
        is_named_there = module == "builtins" or getattr(sys.modules.get(module), name, None) is kind
        if is_named_there and (self._definitions.file_of(module) or not self._definitions.is_followed(module)):
            self._definitions.add(module, (name,))
            return name
        own = {key: item for key, item in vars(kind).items() if key not in _OF_A_CLASS_ONLY}
        return [name, self._describe([kind.__bases__, own])]

    def _of_function(self, function: FunctionType) -> Any:
        definitions, code, module = self._definitions, function.__code__, function.__globals__.get("__name__", "")
        held = [cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)]
        if not definitions.is_followed(module):  # it may wrap one of the user's
            return [function.__qualname__, self._describe([item for item in held if isinstance(item, FunctionType)])]
        values = self._describe([held, function.__defaults__, function.__kwdefaults__])
        has_file, read = definitions.file_of(module), global_names(code)
        if has_file and code.co_qualname.isidentifier() and code.co_filename == str(has_file):
            require_current(function, module)
            definitions.add(module, (code.co_name,))
            return [code.co_name, values]
        syntax = syntax_of(function)
        names = [name for name in names_read(syntax) if name[0] in read] if syntax else [(n,) for n in sorted(read)]
        if syntax:
            definitions.add_needs(module, syntax, read if has_file else ())
        live = [] if has_file and syntax else [self._of_global(function.__globals__, name) for name in names]
        return [form_of(syntax) if syntax else self._describe(code), values, live]

    def _of_global(self, namespace: dict[str, Any], name: tuple[str, ...]) -> Any:
        if not isinstance(value := namespace.get(name[0]), ModuleType):
            return self._describe(value)
        self._definitions.add(value.__name__, name[1:])
        return value.__name__


def _packages_of(part: Any) -> Iterator[str]:
    """Those that define the recipe's own parts. They count as its code even if they are installed."""
    if isinstance(part, partial):
        yield from _packages_of([part.func, *part.args, *part.keywords.values()])
    elif callable(part):
        yield (getattr(part, "__module__", None) or "builtins").partition(".")[0]
    elif isinstance(part, list) or is_dataclass(part):
        for piece in part if isinstance(part, list) else (getattr(part, field.name) for field in fields(part)):
            yield from _packages_of(piece)


def _digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()
