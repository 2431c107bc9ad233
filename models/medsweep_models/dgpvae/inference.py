"""What DGP-VAE hands to the registry."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import grid_of, to_raw_units
from medsweep_models.dgpvae.mortality import Openings, openings, probe, probe_steps, summarise
from medsweep_models.dgpvae.trial import PlainTrial
from medsweep_models.dgpvae.wrapper import LatentTrajectories
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.trial import Score

_STAYS_AT_ONCE = 500

Predict = Callable[[pd.DataFrame], pd.DataFrame]


def inference(trial: PlainTrial) -> Inference:
    manifest, window, variables = trial.data.manifest, trial.windows.window, trial.windows.variables
    made_up = np.random.default_rng(0).normal(0, 0.3, (2, window, variables)).astype(np.float32)
    return Inference(
        network=trial.model.encoder,
        network_input=torch.from_numpy(made_up),
        rescore=partial(_rescore, trial),
        dynamic_axes=(0, 1),
        wrapper=LatentTrajectories,
        settings={
            "grid": manifest.settings["grid"],
            "scaling": manifest.scaling,
            "window": window,
            "latent_dim": trial.config.latent_dim,
        },
        input_example=_raw_rows(trial.data, made_up[:1], np.array([3])).assign(stay="made-up"),
        card=_card(trial),
    )


def _raw_rows(data: Shards, values: np.ndarray, lengths: np.ndarray) -> pd.DataFrame:
    """Rows in raw units that preprocessing turns back into `values` (stays, steps, D)."""
    grid = grid_of(data)
    stay, step = np.nonzero(np.arange(values.shape[1]) < lengths[:, None])
    rows = pd.DataFrame(to_raw_units(data, values[stay, step]), columns=grid.names)
    rows.insert(0, "stay", stay)
    rows.insert(1, "minute", (step + 0.5) * grid.step_minutes)
    return rows


def _rescore(trial: PlainTrial, predict: Predict) -> Score:
    fitted_on = openings(trial.config, trial.data, "train", trial.device)
    scored = openings(trial.config, trial.data, "validation", trial.device)
    return probe(_features(trial, predict, fitted_on), fitted_on, _features(trial, predict, scored), scored)[0]


def _features(trial: PlainTrial, predict: Predict, stays: Openings) -> Tensor:
    # A grid with a fixed length holds values past a shortened opening, so those are cut as scoring cuts them.
    features = []
    for windows, lengths in zip(stays.windows.split(_STAYS_AT_ONCE), stays.lengths.split(_STAYS_AT_ONCE), strict=True):
        values = windows.flatten(1, 2).cpu().numpy()
        padded_lengths = np.maximum(lengths.cpu().numpy(), min(grid_of(trial.data).min_steps, values.shape[1]))
        predicted = predict(_raw_rows(trial.data, values, padded_lengths))
        step = predicted["minute"].to_numpy() // grid_of(trial.data).step_minutes
        latents = np.zeros((len(values), step.max() + 1, trial.config.latent_dim), np.float32)
        latents[predicted["stay"].to_numpy(np.int64), step] = predicted.iloc[:, 2:].to_numpy()
        features.append(summarise(torch.from_numpy(latents).to(trial.device)[None], lengths))
    return torch.cat(features, dim=1)


def _card(trial: PlainTrial) -> str:
    grid, window = grid_of(trial.data), trial.windows.window
    back, ahead = (min(steps, window - 1) for steps in trial.model.encoder.padding)
    hours = probe_steps(trial.config, trial.data) * grid.step_minutes / 60
    variables = "\n".join(f"| `{variable.name}` | {variable.unit} |" for variable in grid.variables)
    return f"""\
`predict` takes a DataFrame of `stay`, `minute` (since admission) and the variables below, in raw units and
in any order, with NaN where nothing was measured. It drops impossible values, averages the rest over steps
of {grid.step_minutes} minutes and holds each until the next. It returns `stay`, `minute` (the step's start)
and the posterior means `z0` to `z{trial.config.latent_dim - 1}`.

**The encoder is not causal.** Within windows of {window} steps from admission, a step's latents use {back}
steps before it and **{ahead} steps ({ahead * grid.step_minutes} minutes) after it**. To predict at a given
time, pass only the rows up to that time.

The score is that of a logistic regression on each channel's mean, minimum, maximum and last value over a
stay's first {hours:g} hours (or half of a shorter stay), predicting death. That probe is not part of this model.

| Variable | Meaning or unit |
|---|---|
{variables}
"""
