"""A model's networks as files: ONNX graphs or, where ONNX cannot express one, its source."""

import ast
import sys
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path

from medsweep.export.onnx_graph import write_onnx
from medsweep.export.standalone import network_runner
from medsweep.storage.tensors import to_bytes
from medsweep_datasets import InputError
from medsweep_models import Inference
from medsweep_models.training.causes import first_line

_ALWAYS_NEEDED = ("mlflow", "numpy", "pandas")


@dataclass(frozen=True)
class Networks:
    artifacts: dict[str, Path]
    packages: list[str]  # that loading needs
    own_modules: list[str]  # that it imports too, and pip cannot install
    obstacle: str | None = None  # to ONNX

    @property
    def needs(self) -> str:
        packages = ", ".join(f"`{name}`" for name in self.packages)
        if self.obstacle is None:
            return f"This needs {packages}, and no medsweep or torch."
        modules = ", ".join(f"`{name}`" for name in self.own_modules)
        return (
            "ONNX cannot express this network, so loading it runs its source, `artifacts/network.py`. "
            f"That needs {packages}" + (f", and these modules on Python's path: {modules}." if modules else ".")
        )


def write_networks(inference: Inference, folder: Path) -> Networks:
    """The main one is run once from its files."""
    artifacts = {"weights": folder / "weights.safetensors"}
    artifacts["weights"].write_bytes(to_bytes(inference.weights or inference.network.state_dict()))
    for name, (network, inputs) in inference.extra_networks.items():
        artifacts[name] = folder / f"{name}.onnx"
        write_onnx(network, inputs, (0,), artifacts[name])

    def run_from(file: Path) -> None:
        network_runner(str(file), str(artifacts["weights"]))(inference.network_input.cpu().numpy())
        artifacts["network"] = file

    try:
        write_onnx(inference.network, [inference.network_input], inference.dynamic_axes, folder / "network.onnx")
        run_from(folder / "network.onnx")
        return Networks(artifacts, sorted([*_ALWAYS_NEEDED, *inference.packages, "onnxruntime"]), [])
    except Exception as error:  # the exporter and the runtime fail in many ways
        obstacle = first_line(error)

    refusal = f"ONNX cannot export the network ({obstacle}), and it cannot be registered as source either"
    if inference.source is None:
        raise InputError(f"{refusal}. Define it and its config at the top level of a file, or give Inference a source.")
    (folder / "network.py").write_text(inference.source, encoding="utf-8")
    try:
        run_from(folder / "network.py")
    except Exception as error:  # the user's code
        raise InputError(f"{refusal}: apart from the rest of its file, it raises {first_line(error)}") from None
    imported, installed = _imports(inference.source), packages_distributions()
    extra = {*inference.packages, *["onnxruntime"] * bool(inference.extra_networks)}
    packages = {*_ALWAYS_NEEDED, *extra, "safetensors", "torch", *(installed[n][0] for n in imported if n in installed)}
    return Networks(artifacts, sorted(packages), sorted(imported - installed.keys()), obstacle)


def _imports(source: str) -> set[str]:
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
