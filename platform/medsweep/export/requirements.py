"""What loading a registered model needs: packages that pip can install by name, and modules that it cannot."""

import ast
import sys
from collections.abc import Iterable
from importlib.metadata import distribution, packages_distributions

_PUBLIC = {"mlflow", "numpy", "onnxruntime", "pandas", "safetensors", "scipy", "torch"}  # however they were installed


def split_requirements(packages: Iterable[str], source: str = "") -> tuple[list[str], list[str]]:
    """Of these and of what `source` imports, the packages to pin, and the rest.

    A package that came from a folder, a file or a repository is not pinned: on an index, its name may be a stranger's.
    """
    imported = _imports(source)
    installed = packages_distributions() if imported else {}
    named = {*packages, *(installed[module][0] for module in imported if module in installed)}
    private = {name for name in named - _PUBLIC if distribution(name).read_text("direct_url.json")}
    return sorted(named - private), sorted(private | (imported - installed.keys()))


def _imports(source: str) -> set[str]:
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
