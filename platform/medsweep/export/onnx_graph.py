import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn


def write_onnx(network: nn.Module, inputs: Sequence[tuple[Tensor, Sequence[int]]], path: Path) -> None:
    """Each made-up input comes with the axes along which it may have any size."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):  # a failure prints whole graphs
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        program = torch.onnx.export(
            copy.deepcopy(network).cpu().eval(),
            tuple(tensor.cpu() for tensor, _ in inputs),
            dynamic_shapes=tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _, axes in inputs),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=False)
