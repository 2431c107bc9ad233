"""What an ICU model hands to the registry."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.hirid import stage_of
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.scaling import scaling_of
from medsweep_datasets.icu.static import static_columns, static_width
from medsweep_datasets.icu.stays import grid_of
from medsweep_models.autoencoding.model import Autoencoder
from medsweep_models.icu import card as cards
from medsweep_models.icu.causal_rows import BLOCK_STEPS
from medsweep_models.icu.heads.cases import CaseSource, case_source, cases_to_score
from medsweep_models.icu.heads.head import Head
from medsweep_models.icu.heads.scoring import ranking, score_of
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.probe_inputs import probe_inputs
from medsweep_models.icu.raw_rows import encoding_through, outcome_through, raw_rows
from medsweep_models.icu.scores import rung_scores
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.icu.usual import usual_limits
from medsweep_models.icu.windows import window_of
from medsweep_models.icu.wrapper import LATENTS, LatentTrajectories
from medsweep_models.protocols.inference import SCORE_TOLERANCE, Inference
from medsweep_models.protocols.readout import Fitted
from medsweep_models.protocols.trial import Score


class _Decoder(nn.Module):
    def __init__(self, model: Autoencoder) -> None:
        super().__init__()
        self.model = model

    def forward(self, z: Tensor) -> Tensor:
        return self.model.generate(z)


def inference(trial: IcuTrial, fitted: Fitted | None = None) -> Inference:
    """`fitted` has the heads, of which the model gets the chosen one."""
    data, channels, model = trial.data, trial.config.latent_dim, trial.served()
    head = fitted["heads"][fitted["chosen"]] if fitted else None
    served = in_raw_units(
        data,
        model.causal_encoder(),
        window_of(trial.config, data),
        channels,
        partial(_rescore, trial, head),
        cards.about_outputs(trial, fitted),
        look_back=model.reach[0],
        horizon=probe_steps(trial.config, data),
    )
    outcome, variables = outcome_of(data.manifest), len(grid_of(data).variables)
    width = 2 * variables + static_width(data.manifest) if model.takes_context else variables
    settings = {"network_width": width, "encodes_static": getattr(trial.config, "sees_static", False)}
    if outcome and fitted:
        settings |= {"output": outcome.output, "outcome": asdict(outcome), "head": head, "recent": fitted["recent"]}
    served = replace(
        served,
        network_input=torch.zeros(*served.inputs[0][0].shape[:2], width),
        # `medsweep evaluate` needs the decoder to impute.
        extra_networks={} if outcome else {"decoder": (_Decoder(model), (torch.zeros(2, 1, channels),))},
        settings=served.settings | settings,
    )
    return with_static_inputs(served, data)


def with_static_inputs(served: Inference, data: Shards) -> Inference:
    static = static_columns(data)
    made_up = {column: one.categories[0] if one.categories else one.mean for column, one in static.items()}
    return replace(
        served,
        settings=served.settings | {"static": {column: asdict(one) for column, one in static.items()}},
        input_example=served.input_example.assign(**made_up),
        optional_columns=list(static),
    )


def in_raw_units(
    data: Shards,
    network: nn.Module,
    window: int,
    channels: int,
    rescore: Callable[[Any], Score],
    card: str,
    *,
    horizon: int,
    look_back: int | None = None,
    scored_output: dict[str, Any] | None = None,
) -> Inference:
    """For a network of (N, window, variables) -> (N, window, channels).

    card: describes its outputs.
    horizon: the steps after which a stay's outcome is predicted.
    look_back: given for a causal network that takes any number of steps, how many before a step it uses.
    scored_output: the `column` and `step` that hold the outcome's prediction, if the network itself makes it.
    """
    grid = grid_of(data)
    steps = window if look_back is None else look_back + BLOCK_STEPS
    return Inference(
        network=network,
        network_input=torch.zeros(2, steps, len(grid.variables)),
        rescore=rescore,
        wrapper=LatentTrajectories,
        settings={
            "grid": asdict(grid),
            "scaling": scaling_of(data),
            "usual": data.cached(usual_limits),
            "window": window,
            "look_back": look_back,
            "is_causal": True,
            "latent_dim": channels,
            "columns": data.manifest.layout.get("columns"),
            "stage": stage_of(data.manifest),
            "probe_steps": horizon,
            "scored_output": scored_output,
            "network_width": len(grid.variables),
            "static": {},
            "encodes_static": False,
            "output": None,
        },
        input_example=raw_rows(data, np.zeros((1, 3, len(grid.variables)))).assign(stay="made-up"),
        card=cards.card(data, card),
        params={"output": LATENTS},
    )


def _rescore(trial: IcuTrial, head: dict[str, Any] | None, predict: Callable[..., pd.DataFrame]) -> Score:
    if head:
        require_the_heads_score(case_source(trial), Head.from_json(head), predict)
    encode, model = encoding_through(predict, trial.data), trial.served()
    sweep = trial.new_model, [trial.config], trial.data
    return rung_scores(encode, model.generate, model.reach[0], *sweep, "validation", trial.device)[0]


def require_the_heads_score(
    source: CaseSource, head: Callable[[np.ndarray], np.ndarray], predict: Callable[..., pd.DataFrame]
) -> None:
    data, served = source.data, source.data.cached(probe_inputs, "validation", source.horizon, source.device)
    outcome, cases = served.outcome, cases_to_score(source, "validation", [source.horizon])
    outputs = outcome_through(partial(predict, params={"output": outcome.output}), data, served)
    pairs = (outputs, served.labels.cpu().numpy()), (head(cases.features), cases.labels)
    found, expected = (score_of(outcome, *pair, ()).metrics[ranking(outcome).name] for pair in pairs)
    if not math.isclose(found, expected, rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE):
        raise InputError(
            f"The exported model's {outcome.output} scores {found:.5f} where its head scored {expected:.5f}, so it is "
            "not registered."
        )
