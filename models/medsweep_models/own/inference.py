"""What a user's module hands to the registry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets.icu.horizon import default_horizon
from medsweep_datasets.icu.stays import grid_of
from medsweep_models.own.causal import batch_shape
from medsweep_models.own.scored_output import scored_cell
from medsweep_models.own.scoring import score_of
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.trial import Score


def inference(definitions: str | None, trial: ModuleTrial) -> Inference:
    """`definitions` is the source of the network and its config, if they have any."""
    inputs = trial.examples("train").tensors[0]
    made_up = torch.zeros(2, *inputs.shape[1:], dtype=inputs.dtype)
    with torch.no_grad():
        output = trial.served_network()(made_up.to(trial.device))
    served = _in_raw_units(trial, output) if trial.parts.raw_units else _in_arrays(trial, made_up, output)
    if definitions is None:
        return served
    call = f"{trial.parts.network.__name__}({trial.config!r}, {tuple(inputs.shape[1:])})"
    return replace(served, source=f"{definitions}\n\ndef new_network():\n    return {call}\n")


def _in_arrays(trial: ModuleTrial, made_up: Tensor, output: Tensor) -> Inference:
    def rescore(predict: Callable[[Any], Any]) -> Score:
        return _validation_score(trial, lambda inputs: torch.tensor(predict(inputs.cpu().numpy())))

    card = (
        f"`predict` takes a {str(made_up.dtype).removeprefix('torch.')} array of shape {batch_shape(made_up)}, and "
        f"gives the network's output, of shape {batch_shape(output)}. **It does no preprocessing**: its inputs must "
        f"be scaled and laid out as the sweep's examples of {trial.data.manifest.name} were.\n"
    )
    return Inference(trial.model.network, made_up, rescore, card=card)


def _in_raw_units(trial: ModuleTrial, output: Tensor) -> Inference:
    # Late, so that training does without pandas.
    from medsweep_models.icu.inference import in_raw_units
    from medsweep_models.icu.raw_rows import encoding_through

    def rescore(predict: Callable[[Any], Any]) -> Score:
        encode = encoding_through(predict, trial.data)
        return _validation_score(trial, lambda windows: encode(windows)[0])

    (_, window, channels), examples = output.shape, trial.examples("validation")
    card = (
        f"`z0` and any further columns are the network's outputs. A row comes from the {window} steps that end with "
        "its own. Earlier in a stay it comes from the steps so far, followed by the variables' means."
    )
    horizon, scored_output, minutes = default_horizon(trial.data), None, grid_of(trial.data).step_minutes
    if examples.labels is not None:
        horizon = window
        card += f" Stays that are over {window * minutes / 60:g} hours after admission are not scored."
    if cell := scored_cell(trial.parts, examples, window, channels):
        scored_output = {"column": f"z{cell[1]}", "step": cell[0]}
        card += f" **The scores are those of `z{cell[1]}` in the row of minute {cell[0] * minutes}.**"
    return in_raw_units(
        trial.data, trial.model.network, window, channels, rescore, card, horizon=horizon, scored_output=scored_output
    )


def _validation_score(trial: ModuleTrial, network: Callable[[Tensor], Tensor]) -> Score:
    return score_of(network, trial.parts, trial.examples("validation"), trial.config.batch_size)
