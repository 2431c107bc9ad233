"""What a user's ICU network hands to the registry."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_datasets.icu.stays import grid_of
from medsweep_models.icu import card as cards
from medsweep_models.icu.inference import in_raw_units, require_the_heads_score, with_static_inputs
from medsweep_models.icu.raw_rows import encoding_through
from medsweep_models.own.icu.readout import case_source, predictor
from medsweep_models.own.icu.served import Served
from medsweep_models.own.icu.wrapper import OwnTrajectories
from medsweep_models.own.inputs import Inputs, arguments
from medsweep_models.own.scoring import score_of
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.inference import SCORE_TOLERANCE, Inference
from medsweep_models.protocols.readout import Fitted
from medsweep_models.protocols.trial import Score


def on_raw_rows(trial: ModuleTrial, fitted: Fitted | None) -> Inference:
    served, data, network = Served(trial), trial.data, trial.model.network
    channels, layout, variables = served.channels, served.located.layout, served.stays.values.shape[1]
    takes_static = any(column >= 2 * variables for one in layout for column in one["columns"])
    scored_output = None
    if served.scored and min(served.scored[1]) >= 0:
        scored_output = {"column": f"z{served.scored[1].index(1)}", "step": served.scored[0]}
    rescore, card = partial(_rescore, served, fitted, takes_static), _card(served, fitted, scored_output, takes_static)
    found = in_raw_units(
        data, network, served.window, channels, rescore, card, horizon=served.horizon, scored_output=scored_output
    )
    settings = found.settings | served.settings | {"encodes_static": takes_static}
    if fitted and (outcome := served.stays.outcome):
        settings |= {"output": outcome.output, "outcome": asdict(outcome), **fitted}
    inputs = arguments(network, served.examples.first.inputs).values()
    made_up = tuple(torch.zeros(2, *one.shape[1:], dtype=one.dtype) for one in inputs)
    found = replace(found, network_input=made_up, wrapper=OwnTrajectories, settings=settings)
    return with_static_inputs(found, data) if takes_static else found


def _rescore(served: Served, fitted: Fitted | None, takes_static: bool, on_its_columns: Callable[..., Any]) -> Score:
    trial, variables = served.trial, served.stays.values.shape[1]

    def predict(rows: Any, **keywords: Any) -> Any:
        return on_its_columns(rows if takes_static else rows.iloc[:, : 2 + variables], **keywords)

    if fitted:
        require_the_heads_score(case_source(served, fitted["prediction"]), predictor(fitted), predict)
    encode, in_torch = encoding_through(predict, trial.data), trial.served_network()

    def through_the_model(inputs: Inputs) -> Tensor:
        windows = _as_step_inputs(served, inputs)
        outputs = encode(windows)[0].float()
        if not served.is_per_step:
            return outputs[:, -1].reshape(-1, *served.output_shape)
        if not ((windows[:, 0, :variables] != 0) & (windows[:, 0, variables : 2 * variables] == 0)).any():
            return outputs.reshape(-1, *served.output_shape)
        # A window that starts with held values is no stay of its own, so only its last step can be compared.
        expected = in_torch(inputs)
        last = expected[:, -1].reshape(len(outputs), -1)
        if not torch.allclose(outputs[:, -1], last, rtol=SCORE_TOLERANCE, atol=SCORE_TOLERANCE):
            raise InputError("The exported model does not give the network's outputs, so it is not registered.")
        return expected

    return score_of(through_the_model, trial, served.examples)


def _as_step_inputs(served: Served, inputs: Inputs) -> Tensor:
    """What the network does not take counts as measured, or as unknown."""
    given, variables = [*arguments(served.trial.model.network, inputs).values()], served.stays.values.shape[1]
    shape = len(given[0]), served.window, 2 * variables + served.stays.static.shape[1]
    windows = torch.zeros(shape, device=given[0].device)
    windows[..., variables : 2 * variables] = 1
    for one, own in zip(given, served.located.layout, strict=True):
        windows[..., own["columns"]] = (one if own["has_steps"] else one[:, None]).float()
    return windows


def _card(served: Served, fitted: Fitted | None, scored_output: dict[str, Any] | None, takes_static: bool) -> str:
    data, window, minutes = served.trial.data, served.window, grid_of(served.trial.data).step_minutes
    outputs = (
        f"`z0` and any further columns are the network's outputs. A row comes from the {window} steps that end with "
        f"its own. Earlier in a stay it comes from the steps so far, "
        f"{'followed' if served.is_per_step else 'preceded'} by steps in which nothing was measured."
    )
    if served.examples.labels is not None:
        outputs += f" Stays that are over {window * minutes / 60:g} hours after admission are not scored."
    if served.scored:
        scored = f"`{scored_output['column']}`" if scored_output else "the difference of `z0` and `z1`"
        outputs += f" **The scores are those of {scored} in the row of minute {served.scored[0] * minutes}.**"
    if served.predicts_otherwise:
        outputs += " It was trained on another scale than the outcome's, so the model gives no `prediction`."
    head = fitted and cards.about_head(data, served.horizon, "the network's own output")
    return "\n\n".join(part for part in (takes_static and cards.about_static(data), head, outputs) if part)
