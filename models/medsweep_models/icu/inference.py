"""What an ICU model hands to the registry."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.icu.hirid import stage_of
from medsweep_datasets.icu.scaling import scaling_of
from medsweep_datasets.icu.stays import grid_of, has_labels, to_raw_units
from medsweep_models.autoencoding.model import Autoencoder, Encode
from medsweep_models.icu import card as cards
from medsweep_models.icu.causal_rows import BLOCK_STEPS
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.scores import rung_scores
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.icu.usual import usual_limits
from medsweep_models.icu.windows import window_of
from medsweep_models.icu.wrapper import LatentTrajectories
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.trial import Score


class _Decoder(nn.Module):
    def __init__(self, model: Autoencoder) -> None:
        super().__init__()
        self.model = model

    def forward(self, z: Tensor) -> Tensor:
        return self.model.generate(z)


def inference(trial: IcuTrial) -> Inference:
    data, channels = trial.data, trial.config.latent_dim
    encoder = in_raw_units(
        data,
        trial.model.causal_encoder(),
        window_of(trial.config, data),
        channels,
        partial(_rescore, trial),
        cards.about_latents(trial),
        look_back=trial.model.reach[0],
        horizon=probe_steps(trial.config, data),
    )
    # `medsweep evaluate` needs the decoder to impute.
    decoder = {} if has_labels(data) else {"decoder": (_Decoder(trial.model), (torch.zeros(2, 1, channels),))}
    return replace(encoder, extra_networks=decoder)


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
        },
        input_example=_raw_rows(data, np.zeros((1, 3, len(grid.variables)))).assign(stay="made-up"),
        card=cards.card(data, card),
    )


def _raw_rows(data: Shards, stays: np.ndarray) -> pd.DataFrame:
    """Rows in raw units that preprocessing turns back into `stays` (N, steps, variables)."""
    grid, values = grid_of(data), stays.reshape(-1, stays.shape[2])
    stay, step = np.divmod(np.arange(len(values)), stays.shape[1])
    rows = pd.DataFrame(to_raw_units(data, values), columns=grid.names)
    rows.insert(0, "stay", stay)
    rows.insert(1, "minute", (step + 0.5) * grid.step_minutes)
    return rows


def encoding_through(predict: Callable[[pd.DataFrame], pd.DataFrame], data: Shards) -> Encode:
    """A registered model's `predict` as an encoder of `data`'s values. Each of the N is sent as a stay of its own."""

    def encode(stays: Tensor) -> Tensor:
        count, steps, _ = stays.shape
        outputs = predict(_raw_rows(data, stays.cpu().numpy())).iloc[:, 2:].to_numpy()
        # A model of format 1 may pad each stay.
        return torch.tensor(outputs, device=stays.device).reshape(1, count, -1, outputs.shape[1])[:, :, :steps]

    return encode


def _rescore(trial: IcuTrial, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> Score:
    encode, decode, back = encoding_through(predict, trial.data), trial.model.generate, trial.model.reach[0]
    return rung_scores(encode, decode, back, trial.new_model, [trial.config], trial.data, "validation", trial.device)[0]
