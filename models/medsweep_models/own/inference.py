"""What a user's module hands to the registry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_datasets.icu.stays import grid_of
from medsweep_models.own.scoring import score_of
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.trial import Score


def inference(definitions: str | None, raw_units: bool, trial: ModuleTrial) -> Inference:
    """`definitions` is the source of the network and its config, if they have any."""
    inputs = trial.examples("train").tensors[0]
    made_up = torch.zeros(2, *inputs.shape[1:], dtype=inputs.dtype)
    with torch.no_grad():
        output = trial.model.network.eval()(made_up.to(trial.device))
    served = _in_raw_units(trial, made_up, output) if raw_units else _in_arrays(trial, made_up, output)
    if definitions is None:
        return served
    call = f"{trial.parts.network.__name__}({trial.config!r}, {tuple(inputs.shape[1:])})"
    return replace(served, source=f"{definitions}\n\ndef new_network():\n    return {call}\n")


def _in_arrays(trial: ModuleTrial, made_up: Tensor, output: Tensor) -> Inference:
    def rescore(predict: Callable[[Any], Any]) -> Score:
        return _validation_score(trial, lambda inputs: torch.tensor(predict(inputs.cpu().numpy())))

    card = (
        f"`predict` takes a {str(made_up.dtype).removeprefix('torch.')} array of shape {_batch_shape(made_up)}, and "
        f"gives the network's output, of shape {_batch_shape(output)}. **It does no preprocessing**: its inputs must "
        f"be scaled and laid out as the sweep's examples of {trial.data.manifest.name} were.\n"
    )
    return Inference(trial.model.network, made_up, rescore, card=card)


def _in_raw_units(trial: ModuleTrial, made_up: Tensor, output: Tensor) -> Inference:
    # Late, so that training does without pandas.
    from medsweep_models.icu.inference import encoding_through, in_raw_units

    variables = len(grid_of(trial.data).variables)
    if made_up.shape[2:] != (variables,) or output.shape[:2] != made_up.shape[:2] or output.ndim != 3:
        raise InputError(
            f"With raw_units, the network must take (N, steps, {variables}) and give (N, steps, outputs). "
            f"This one takes {_batch_shape(made_up)} and gives {_batch_shape(output)}."
        )

    def rescore(predict: Callable[[Any], Any]) -> Score:
        encode = encoding_through(predict, trial.data)
        return _validation_score(trial, lambda windows: encode(windows)[0])

    _, window, channels = output.shape
    card = (
        f"`z0` and any further columns are the network's outputs at each step. It reads each stay in separate windows "
        f"of {window} steps from admission, and a short last window is padded with the variables' means."
    )
    return in_raw_units(trial.data, trial.model.network, window, channels, rescore, card)


def _validation_score(trial: ModuleTrial, network: Callable[[Tensor], Tensor]) -> Score:
    return score_of(network, trial.parts, trial.examples("validation"), trial.config.batch_size)


def _batch_shape(tensor: Tensor) -> str:
    return f"({', '.join(['N', *map(str, tensor.shape[1:])])})"
