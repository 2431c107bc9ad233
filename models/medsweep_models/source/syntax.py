"""Code as a syntax tree, without what cannot change a result: comments, layout, docstrings and type hints."""

import ast
import linecache
from collections.abc import Callable
from functools import lru_cache
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@lru_cache(maxsize=512)
def parse(text: str) -> ast.Module:
    for node in ast.walk(tree := ast.parse(text)):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _is_docstring(line)] or [ast.Pass(lineno=0, col_offset=0)]
            if not isinstance(node, ast.ClassDef):  # there a hint makes a field
                body[:] = map(_without_hint, body)
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return tree


def syntax_of(function: Callable[..., Any]) -> Function | None:
    """From its file or its notebook cell. None if it has neither."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    try:
        nodes = ast.walk(parse("".join(linecache.getlines(code.co_filename))))
    except SyntaxError:
        return None
    spans = [(line, start, last, end) for line, last, start, end in code.co_positions() if start or end]

    def is_it(node: Any) -> bool:
        if min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) != code.co_firstlineno:
            return False
        if not isinstance(node, ast.Lambda):
            return node.name == code.co_name
        body: Any = node.body  # a line may have several lambdas
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return code.co_name == "<lambda>" and any(first <= span[:2] and span[2:] <= last for span in spans[-2:])

    found = [node for node in nodes if isinstance(node, Function) and is_it(node)]
    return found[-1] if found else None


def _without_hint(line: ast.stmt) -> ast.stmt:
    if isinstance(line, ast.AnnAssign) and line.value:
        return ast.copy_location(ast.Assign([line.target], line.value), line)
    return line


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
