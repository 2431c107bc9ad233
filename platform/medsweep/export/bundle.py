"""One self-contained source file for a registered model.

MLflow's `code_paths` would import helper modules by name, and two versions in one process would then share
whichever was loaded first.
"""

import ast
import importlib
import inspect
from types import ModuleType
from typing import Any

from medsweep.export import standalone
from medsweep.storage.layout import OUR_PACKAGES


def model_source(wrapper: type, input_form: dict[str, Any]) -> str:
    embedded: dict[str, str] = {}
    for module in (importlib.import_module(wrapper.__module__), standalone):
        _embed(module, embedded)
    model = f"StandaloneModel({wrapper.__name__}, {input_form!r})"
    return "\n\n".join([*embedded.values(), f"import mlflow\n\nmlflow.models.set_model({model})\n"])


def _embed(module: ModuleType, embedded: dict[str, str]) -> None:
    if module.__name__ in embedded:
        return
    source = inspect.getsource(module)
    dropped_lines: set[int] = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] in OUR_PACKAGES:
            _embed(importlib.import_module(node.module), embedded)
            dropped_lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    lines = source.splitlines(keepends=True)
    embedded[module.__name__] = "".join(line for number, line in enumerate(lines, 1) if number not in dropped_lines)
