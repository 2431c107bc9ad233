"""A model's networks as files: ONNX graphs or, where ONNX cannot express one, its source."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from medsweep.export.onnx_graph import write_onnx
from medsweep.export.requirements import split_requirements
from medsweep.export.standalone import network_runner
from medsweep.storage.layout import SOURCE_FILE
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
        packages, modules = (", ".join(f"`{name}`" for name in names) for names in (self.packages, self.own_modules))
        also = f" These must be on Python's path too, and are not in its requirements: {modules}." * bool(modules)
        if self.obstacle is None:
            return f"This needs {packages}, and no medsweep or torch.{also}"
        return (
            "ONNX cannot express this network, so loading it runs its source, `artifacts/network.py`. "
            f"That needs {packages}.{also}"
        )


def write_networks(inference: Inference, folder: Path) -> Networks:
    """The main one is run once from its files."""
    artifacts = {"weights": folder / "weights.safetensors"}
    artifacts["weights"].write_bytes(to_bytes(inference.weights or inference.network.state_dict()))
    for name, (network, inputs) in inference.extra_networks.items():
        artifacts[name] = folder / f"{name}.onnx"
        write_onnx(network, [(tensor, (0,)) for tensor in inputs], artifacts[name])

    def run_from(file: Path) -> Callable[..., np.ndarray]:
        run = network_runner(str(file), str(artifacts["weights"]))
        run(*(tensor.cpu().numpy() for tensor, _ in inference.inputs))
        artifacts["network"] = file
        return run

    try:
        write_onnx(inference.network, inference.inputs, folder / "network.onnx")
        run = run_from(folder / "network.onnx")
        if inference.source is not None:
            _require_any_size(run, inference)
            artifacts["source"] = folder / SOURCE_FILE
            artifacts["source"].write_text(inference.source, encoding="utf-8")
        return Networks(artifacts, *split_requirements([*_ALWAYS_NEEDED, *inference.packages, "onnxruntime"]))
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
    extra = {*inference.packages, *["onnxruntime"] * bool(inference.extra_networks)}
    needed = split_requirements([*_ALWAYS_NEEDED, *extra, "safetensors", "torch"], inference.source)
    return Networks(artifacts, *needed, obstacle)


@torch.no_grad()
def _require_any_size(run: Callable[..., np.ndarray], inference: Inference) -> None:
    """A graph may hold the loop of one size, as of a sliding window, and be wrong at another with no error."""
    generator = torch.Generator().manual_seed(0)
    for axis in sorted({axis for _, axes in inference.inputs for axis in axes} - {0}):
        network = copy.deepcopy(inference.network).cpu().eval()
        larger = [
            one[:1].cpu().repeat_interleave(1 + (axis in axes), axis * (axis in axes)) for one, axes in inference.inputs
        ]
        larger = [torch.randn(one.shape, generator=generator) if one.is_floating_point() else one for one in larger]
        try:
            expected = network(*larger).numpy()
        except Exception:  # then no user could give that size either
            continue
        found = run(*(one.numpy() for one in larger))
        if found.shape != expected.shape or not np.allclose(found, expected, atol=1e-3 * abs(expected).max()):
            raise ValueError("its graph holds for only some sizes of input")
