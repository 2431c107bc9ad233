"""What a piece of Python defines, reads and imports, found without running it."""

import ast
import dis
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import resolve_name
from types import CodeType
from typing import Any

Name = tuple[str, ...]  # `nn.functional.relu`, split at its dots
IMPORT = ast.Import | ast.ImportFrom
_DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_OUTPUT = re.compile(r"\.(save\w*|dump|set_printoptions)$")  # calls that leave their library as it was


def top_level(file: ast.Module) -> list[ast.stmt]:
    """A file's statements, with those under `if __name__ == "__main__"` one by one."""
    statements: list[ast.stmt] = []
    for line in file.body:
        statements += line.body if isinstance(line, ast.If) and "__name__" in ast.unparse(line.test) else [line]
    return statements


def statements_by_name(statements: list[ast.stmt]) -> dict[str, list[ast.stmt]]:
    """For each name, the top-level statements that bind it or may change it. A star import's name is "*"."""
    imported = {name for line in statements if isinstance(line, IMPORT) for name in _bound(line)}
    defined = {name for line in statements for name in _bound(line)}
    by_name = defaultdict(list)
    for line in statements:
        # A decorator of the file's own may be filling a registry.
        decorators = {_root(decorator) for decorator in getattr(line, "decorator_list", ())} - imported
        for name in {*_bound(line), *_changed(line, imported), *decorators} & defined:
            by_name[name].append(line)
    return dict(by_name)


def form_of(node: Any) -> Any:
    """A tree as nested lists. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, ast.AST):
        return [type(node).__name__, *([field, form_of(value)] for field, value in _fields(node))]
    return [form_of(item) for item in node] if isinstance(node, list) else node


def names_read(node: Any) -> Iterator[Name]:
    inner, attributes = node, list[str]()
    while isinstance(inner, ast.Attribute):
        attributes.insert(0, inner.attr)
        inner = inner.value
    if isinstance(inner, ast.Name):
        yield (inner.id, *attributes)
    elif isinstance(inner, ast.AST | list):
        for part in inner if isinstance(inner, list) else (value for _, value in _fields(inner)):
            yield from names_read(part)


def global_names(code: CodeType) -> set[str]:
    """Those that it reads from its module. A local variable with the same name is not one."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def imports(node: ast.AST, package: str) -> Iterator[tuple[str, str, Name]]:
    """Each name that an import in it binds, with the module and the name there. A whole module's is empty."""
    for line in ast.walk(node):
        for alias in line.names if isinstance(line, IMPORT) else ():
            if isinstance(line, ast.ImportFrom):
                module = resolve_name("." * line.level + (line.module or ""), package)
                yield alias.asname or alias.name, module, (alias.name,)
            else:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top, ()


def _fields(node: ast.AST) -> list[tuple[str, Any]]:
    if isinstance(node, ast.Call) and _root(node.func) == "Findings":  # its figures score nothing
        return [("args", node.args[:1]), ("keywords", [word for word in node.keywords if word.arg != "figures"])]
    return [(field, value) for field, value in ast.iter_fields(node) if value is not None and value != []]


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DEFINITION):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for part in ast.iter_child_nodes(node):
            yield from _bound(part)


def _changed(statement: ast.stmt, imported: set[str]) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Global):
            yield from node.names
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield _root(node)
        elif isinstance(node, ast.Expr) and not isinstance(statement, _DEFINITION):  # as `WIDTHS.append(8)`
            is_output = isinstance(node.value, ast.Call) and _OUTPUT.search(ast.unparse(node.value.func))
            if not (is_output and _root(node.value) in imported):
                yield _root(node.value)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
