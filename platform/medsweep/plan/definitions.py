"""Follows a name through Python files, to every top-level definition that it needs. Libraries are not entered."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from medsweep_datasets import InputError
from medsweep_models.source.statements import (
    IMPORT,
    Name,
    form_of,
    global_names,
    imports,
    names_read,
    statements_by_name,
    top_level,
)
from medsweep_models.source.syntax import parse
from medsweep_models.source.values import NO_LITERAL, as_setting, literal_in, require_current, value_now

# Data is covered by its digest, and upgrading the platform must not orphan a sweep.
_NOT_MODEL_CODE = ("medsweep.", "medsweep_datasets.", "medsweep_models.protocols.")
_as_first_read: dict[tuple[Path, str], tuple[Any, str]] = {}  # each definition, with the spec of its module's import
_running_scripts: WeakKeyDictionary[ModuleType, str] = WeakKeyDictionary()

ChangedGlobals = dict[tuple[str, str], Any]  # by module and name: those that no longer have the value in their file


class Definitions:
    """Collects definitions in `found`. Files' names stay out, so the same code in another place finds the same.

    `packages` are followed even if they are installed as libraries.
    """

    def __init__(self, packages: Collection[str]) -> None:
        self.found: set[str] = set()
        self.changed: ChangedGlobals = {}
        self._packages, self._seen = packages, set[tuple[str, Name]]()

    def is_followed(self, module: str) -> bool:
        top = module.partition(".")[0]
        return not f"{module}.".startswith(_NOT_MODEL_CODE) and (top in self._packages or not _is_library(top))

    def file_of(self, module: str) -> Path | None:
        origin = _origin(module) if self.is_followed(module) else None
        return origin if origin and origin.suffix == ".py" and origin.is_file() else None

    def add(self, module: str, name: Name) -> None:
        """An empty name stands for the whole module."""
        if (module, name) in self._seen or not self.is_followed(module):
            return
        self._seen.add((module, name))
        if name and _origin(f"{module}.{name[0]}"):
            self.add(f"{module}.{name[0]}", name[1:])
        if not (file := self.file_of(module)):
            return
        by_name = _index(_text_of(module, file))
        if not name or name[0] in ("globals", "eval"):
            for each in by_name:
                self.add(module, (each,))
            return
        statements = by_name.get(name[0]) or by_name.get("*", [])
        if forms := [form_of(line) for line in statements if not isinstance(line, IMPORT)]:
            self.found.add(_unless_stale(module, file, name[0], repr(forms)))
        self._add_value(module, name, literal_in(statements))
        for line in statements:
            if not isinstance(line, IMPORT):
                read = global_names(compile(ast.Module([line], []), file, "exec", dont_inherit=True))
                self.add_needs(module, line, read)
                self.add(module, (getattr(line, "name", name[0]),))  # for what a registry's function decorates
            self.add_imported(module, line, [name])

    def _add_value(self, module: str, name: Name, written: Any) -> None:
        """A script may change a setting as it runs, as in a loop over sweeps."""
        if (imported := sys.modules.get(module)) is None:
            return
        bound, value = vars(imported).get(name[0]), value_now(imported, name)
        if isinstance(value, FunctionType):
            require_current(value, value.__module__)
        is_changed = written is not NO_LITERAL and as_setting(bound) != as_setting(written)
        if is_changed and module != "__main__":
            self.changed[module, name[0]] = bound
        is_computed = written is NO_LITERAL and not module.startswith("medsweep_models")  # ours are imported late
        if (is_changed or is_computed) and (setting := as_setting(value)) is not None:
            self.found.add(f"{name} is now {setting!r}")

    def add_needs(self, module: str, node: ast.AST, of_the_module: Collection[str]) -> None:
        """What `node` reads: of these names of its module, and of what it imports itself."""
        names = list(names_read(node))
        for name in names:
            if name[0] in of_the_module:
                self.add(module, name)
        self.add_imported(module, node, names)

    def add_imported(self, module: str, node: ast.AST, names: Sequence[Name]) -> None:
        is_package = (_origin(module) or Path()).name == "__init__.py"
        for local, source, there in imports(node, module if is_package else module.rpartition(".")[0]):
            for name in (name for name in names if local in (name[0], "*")):
                self.add(source, name if local == "*" else (*there, *name[1:]))
                is_library = not (self.is_followed(source) or source.startswith("medsweep"))
                self.found.add(f"{local} is {'.'.join([source] * is_library + [*there])}")


def _text_of(module: str, file: Path) -> str:
    """A running script is read once: it keeps the code that it started with, and sends that to Ray's workers."""
    text = file.read_text(encoding="utf-8")
    return _running_scripts.setdefault(sys.modules[module], text) if module == "__main__" else text


@lru_cache(maxsize=512)
def _index(text: str) -> dict[str, list[ast.stmt]]:
    return statements_by_name(top_level(parse(text)))


def _unless_stale(module: str, file: Path, name: str, form: str) -> str:
    """This process would train the code that it imported, and Ray's workers the code that is in the file now."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    first_spec, first_form = _as_first_read.get((file, name), (None, form))
    if spec is not None and spec is first_spec and form != first_form:
        raise InputError(f"{file} has changed since it was imported. Reload it, or restart Python.")
    _as_first_read[file, name] = spec, form
    return form


def _origin(module: str) -> Path | None:
    """A module's file, or a namespace package's folder. Nothing is imported."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file).absolute()
    package, _, name = module.rpartition(".")
    if not package:
        spec = None if module in ("", "__main__") else importlib.util.find_spec(module)
        location = spec and (spec.origin or next(iter(spec.submodule_search_locations or []), None))
        return Path(location) if location else None
    if not (parent := _origin(package)) or not (parent.name == "__init__.py" or parent.is_dir()):
        return None
    inside = (parent if parent.is_dir() else parent.parent) / name
    return next(filter(Path.exists, (inside / "__init__.py", inside.with_suffix(".py"), inside)), None)


def _is_library(package: str) -> bool:
    if (origin := _origin(package)) is None or not origin.is_absolute():
        return package != "__main__"
    return is_installed(origin) or origin.is_relative_to(sysconfig.get_path("stdlib"))


def is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
