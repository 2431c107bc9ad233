"""One self-contained source file for a registered model.

MLflow's `code_paths` would import helper modules by name, and two versions in one process would then share
whichever was loaded first.
"""

import ast
import importlib
import inspect
from typing import Any

from medsweep.export import standalone
from medsweep.storage.layout import OUR_PACKAGES
from medsweep_datasets import InputError
from medsweep_models.source.extraction import part_of, with_future_first


def model_source(wrapper: type, input_form: dict[str, Any], script: str = "") -> str:
    """`script` is the text of the sweep's own, which a worker has not imported."""
    embedded: dict[str, str] = {}
    is_in_script = wrapper.__module__ == "__main__"
    source = part_of(script, {wrapper.__name__}) if is_in_script else _source_of(wrapper.__module__)
    if not source or wrapper.__qualname__ != wrapper.__name__:
        raise InputError(
            f"Define the wrapper {wrapper.__name__} at the top level of a file, so that a model can hold it."
        )
    _embed(wrapper.__module__, source, embedded)
    _embed(standalone.__name__, _source_of(standalone.__name__), embedded)
    model = f"StandaloneModel({wrapper.__name__}, {input_form!r})"
    return with_future_first("\n\n".join([*embedded.values(), f"import mlflow\n\nmlflow.models.set_model({model})\n"]))


def _embed(name: str, source: str, embedded: dict[str, str]) -> None:
    if name in embedded:
        return
    dropped_lines: set[int] = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] in OUR_PACKAGES:
            _embed(node.module, _source_of(node.module), embedded)
            dropped_lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    lines = source.splitlines(keepends=True)
    embedded[name] = "".join(line for number, line in enumerate(lines, 1) if number not in dropped_lines)


def _source_of(module: str) -> str:
    return inspect.getsource(importlib.import_module(module))
