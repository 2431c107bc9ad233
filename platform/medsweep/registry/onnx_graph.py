import copy
import logging
import warnings
from pathlib import Path

import torch

from medsweep_models import Inference


def write_onnx(inference: Inference, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        program = torch.onnx.export(
            copy.deepcopy(inference.network).cpu().eval(),
            (inference.network_input.cpu(),),
            input_names=["input"],
            dynamic_shapes=(dict.fromkeys(inference.dynamic_axes, torch.export.Dim.DYNAMIC),),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=False)
