"""A hash of a recipe's code: the files that define it, and those that they import, short of libraries."""

import ast
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

from medsweep_models import Recipe

# Data is covered by its digest, and upgrading the platform must not orphan a sweep.
_NOT_MODEL_CODE = ("medsweep", "medsweep_datasets", "medsweep_models.protocols")


def source_hash(recipe: Recipe) -> str:
    """The hash of its model's files and, after a "+", that of any other files which only its scoring uses."""
    parts = [recipe.config, recipe.build, recipe.check, recipe.inference, recipe.packing and recipe.packing.build]
    parts += [baseline.score for baseline in recipe.baselines]
    scoring = [recipe.exact and recipe.exact.measure, *(objective.statistic for objective in recipe.objectives)]
    model = _texts(parts)
    others = {module: text for module, text in _texts(scoring).items() if module not in model}
    return f"{_hash(model)}+{_hash(others)}" if others else _hash(model)


def is_same_source(recorded: str, current: str) -> bool:
    """Scoring code that a sweep has no record of, such as exact scores that are added to it, changes nothing."""
    return recorded in (current, current.partition("+")[0])


def _hash(texts: dict[str, str]) -> str:
    # Names and paths stay out: the same code is the same sweep in an uploaded copy of the tree.
    return hashlib.sha256("\0".join(sorted(texts.values())).encode()).hexdigest()


def _texts(parts: list[Any]) -> dict[str, str]:
    """By module: the files that define these parts, and those that they import."""
    roots = {module for part in parts for module in _modules_of(part)}
    own_packages = {"medsweep_models", *(root.partition(".")[0] for root in roots)}

    texts: dict[str, str] = {}
    waiting, seen = list(roots), set(roots)
    while waiting:
        module = waiting.pop()
        file = _file_of(module, own_packages)
        if file is not None:
            texts[module] = file.read_text(encoding="utf-8")
            package = module if file.name == "__init__.py" else module.rpartition(".")[0]
            found = set(_imports(texts[module], package)) - seen
            seen |= found
            waiting += found
    return texts


def _modules_of(part: Any) -> Iterator[str]:
    if isinstance(part, partial):
        for piece in (part.func, *part.args, *part.keywords.values()):
            yield from _modules_of(piece)
    elif callable(part):
        yield inspect.unwrap(part).__module__
    elif is_dataclass(part):
        for piece in vars(part).values():
            yield from _modules_of(piece)


def _file_of(module: str, own_packages: set[str]) -> Path | None:
    if module == "medsweep_models" or any(f"{module}.".startswith(f"{name}.") for name in _NOT_MODEL_CODE):
        return None
    top = module.partition(".")[0]
    if top not in own_packages and _is_library(_origin(top)):
        return None
    origin = _origin(module)
    return origin if origin and origin.suffix == ".py" and origin.is_file() else None


def _origin(module: str) -> Path | None:
    """A module's file, or a namespace package's folder."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file).absolute()
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):  # `from package import name`, where the name is not a module
        return None
    location = spec and (spec.origin or next(iter(spec.submodule_search_locations or []), None))
    return Path(location) if location else None


def _is_library(origin: Path | None) -> bool:
    if origin is None or not origin.is_absolute():
        return True
    return origin.is_relative_to(sysconfig.get_path("stdlib")) or bool(
        {"site-packages", "dist-packages"} & {*origin.parts}
    )


def _imports(text: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
