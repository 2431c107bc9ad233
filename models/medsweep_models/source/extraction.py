"""The part of a user's file that a definition needs, which leaves out the sweep and its imports."""

import ast
import symtable
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from medsweep_models.source.statements import statements_by_name, top_level


def extracted_source(*definitions: Any) -> str | None:
    """Python that defines them under their own names. None unless each is at the top level of a file."""
    wanted: dict[str, set[str]] = {}
    for definition in definitions:
        module, name = sys.modules.get(getattr(definition, "__module__", "")), getattr(definition, "__name__", "")
        if getattr(module, name, None) is not definition or not Path(getattr(module, "__file__", "")).is_file():
            return None
        wanted.setdefault(definition.__module__, set()).add(name)
    modules = {sys.modules[module]: names for module, names in wanted.items()}
    parts = (part_of(Path(str(one.__file__)).read_bytes(), names, one.__package__) for one, names in modules.items())
    return with_future_first("".join(parts))


def part_of(source: str | bytes, names: set[str], package: str | None = None) -> str:
    """The statements of a file that define these names, and those that they use. Empty if it defines none."""
    needed = _needed(ast.parse(source), names, package)
    return "" if all(map(_is_future, needed)) else ast.unparse(ast.Module(needed, type_ignores=[])) + "\n"


def with_future_first(source: str) -> str:
    """Of several files' text, joined. Python takes an import from `__future__` only at the top."""
    futures, lines = [node for node in ast.walk(ast.parse(source)) if _is_future(node)], source.split("\n")
    for node in futures:
        assert isinstance(node, ast.stmt) and node.end_lineno
        lines[node.lineno - 1 : node.end_lineno] = [""] * (node.end_lineno - node.lineno + 1)
    return "\n".join([*dict.fromkeys(map(ast.unparse, futures)), *lines])


def _needed(tree: ast.Module, names: set[str], package: str | None) -> list[ast.stmt]:
    statements = [single for line in top_level(tree) for single in _one_name_each(line, package)]
    by_name = statements_by_name(statements)
    scopes = {statement: symtable.symtable(ast.unparse(statement), "<part>", "exec") for statement in statements}
    kept = set(filter(_is_future, statements))
    while found := {statement for name in names for statement in by_name.get(name, ())} - kept:
        kept |= found
        names = {*names, *(name for statement in found for name in _used(scopes[statement]))}
    return [statement for statement in statements if statement in kept]


def _one_name_each(statement: ast.stmt, package: str | None) -> list[ast.stmt]:
    if isinstance(statement, ast.Import):
        return [ast.Import([alias]) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        module = resolve_name("." * statement.level + (statement.module or ""), package)
        return [ast.ImportFrom(module, [alias], 0) for alias in statement.names]
    return [statement]


def _used(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for inner in scope.get_children():
        yield from _used(inner)


def _is_future(statement: ast.AST) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
