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
from medsweep_datasets.icu.preprocessing import longest_stay_minutes
from medsweep_datasets.icu.stays import grid_of, has_labels, to_raw_units
from medsweep_models.autoencoding.model import Autoencoder, Encode
from medsweep_models.icu import card as cards
from medsweep_models.icu.scores import rung_scores
from medsweep_models.icu.trial import IcuTrial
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
    data, channels, window = trial.data, trial.config.latent_dim, window_of(trial.config, trial.data)
    rescore, card = partial(_rescore, trial), cards.about_latents(trial)
    encoder = in_raw_units(data, trial.model.encoder, window, channels, rescore, card)
    # `medsweep evaluate` needs the decoder to impute.
    decoder = {} if has_labels(data) else {"decoder": (_Decoder(trial.model), (torch.zeros(2, window, channels),))}
    return replace(encoder, extra_networks=decoder)


def in_raw_units(
    data: Shards, network: nn.Module, window: int, channels: int, rescore: Callable[[Any], Score], card: str
) -> Inference:
    """For a network of (N, window, variables) -> (N, window, channels). `card` describes its outputs."""
    grid = grid_of(data)
    made_up = np.random.default_rng(0).normal(0, 0.3, (2 * max(window, 2), len(grid.variables))).astype(np.float32)
    return Inference(
        network=network,
        network_input=torch.from_numpy(made_up[: 2 * window]).unflatten(0, (2, window)),
        rescore=rescore,
        wrapper=LatentTrajectories,
        settings={
            "grid": asdict(grid),
            "scaling": data.manifest.scaling,
            "window": window,
            "latent_dim": channels,
            "columns": data.manifest.layout.get("columns"),
        },
        input_example=_raw_rows(data, made_up[:3], stay_steps=3).assign(stay="made-up"),
        card=cards.card(data, card),
    )


def _raw_rows(data: Shards, values: np.ndarray, stay_steps: int) -> pd.DataFrame:
    """Rows in raw units that preprocessing turns back into `values` (steps, D), cut into stays."""
    grid = grid_of(data)
    stay, step = np.divmod(np.arange(len(values)), stay_steps)
    rows = pd.DataFrame(to_raw_units(data, values), columns=grid.names)
    rows.insert(0, "stay", stay)
    rows.insert(1, "minute", (step + 0.5) * grid.step_minutes)
    return rows


def encoding_through(predict: Callable[[pd.DataFrame], pd.DataFrame], data: Shards) -> Encode:
    def encode(windows: Tensor) -> Tensor:
        """Windows laid end to end make stays, which the model cuts into the same windows again."""
        (count, steps, _), minutes = windows.shape, grid_of(data).step_minutes
        stay_steps = longest_stay_minutes(minutes) // minutes // steps * steps
        predicted = predict(_raw_rows(data, windows.flatten(0, 1).cpu().numpy(), stay_steps))
        latents = predicted.iloc[: count * steps, 2:].to_numpy()  # a grid may pad the last stay
        return torch.tensor(latents, device=windows.device).reshape(1, count, steps, -1)

    return encode


def _rescore(trial: IcuTrial, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> Score:
    encode, decode = encoding_through(predict, trial.data), trial.model.generate
    return rung_scores(encode, decode, trial.new_model, [trial.config], trial.data, "validation", trial.device)[0]
