"""Scoring through a registered model's `predict`: shards' stays are turned back into the raw rows that it takes."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from scipy.special import logit
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.static import static_columns
from medsweep_datasets.icu.stays import grid_of, to_raw_units
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.probe_inputs import ProbeInputs

Predict = Callable[[pd.DataFrame], pd.DataFrame]

_SUREST = 1e-15


def raw_rows(data: Shards, stays: np.ndarray) -> pd.DataFrame:
    """Rows that preprocessing turns back into `stays`: (N, steps, ...) of `step_inputs`, or of values alone."""
    grid, variables = grid_of(data), len(grid_of(data).variables)
    values, observed, static = np.split(stays.reshape(-1, stays.shape[2]), [variables, 2 * variables], axis=1)
    stay, step = np.divmod(np.arange(len(values)), stays.shape[1])
    measured = np.where(observed if observed.size else True, to_raw_units(data, values), np.nan)
    columns = {
        "stay": stay,
        "minute": (step + 0.5) * grid.step_minutes,
        **dict(zip(grid.names, measured.T, strict=True)),
    }
    static, end = static.reshape(*stays.shape[:2], static.shape[1])[:, -1].astype(float), 0
    for column, one in static_columns(data).items() if observed.size else ():
        own = static[:, end : (end := end + len(one.columns))]
        known = np.array(one.categories, object)[own.argmax(1)] if one.categories else one.mean + one.std * own[:, 0]
        columns[column] = np.where(own.any(1), known, np.nan)[stay]
    return pd.DataFrame(columns)


def encoding_through(predict: Predict, data: Shards) -> Encode:
    """`predict` as an encoder of `data`'s stays, or of windows of them. Each of the N is sent as a stay of its own."""
    variables = len(grid_of(data).variables)

    def encode(stays: Tensor) -> Tensor:
        given, (count, steps, width) = stays.cpu().numpy(), stays.shape
        values, observed = given[:, 0, :variables], given[:, 0, variables : 2 * variables]
        # A window may start with values that are held from before it. They are then measured one step earlier.
        if earlier := int(width > variables and bool(((values != 0) & (observed == 0)).any())):
            given = np.concatenate([given[:, :1], given], axis=1)
            given[:, 0, variables : 2 * variables] = values != 0
        outputs = predict(raw_rows(data, given)).iloc[:, 2:].to_numpy()
        # A model of format 1 may pad each stay.
        shaped = torch.tensor(outputs, device=stays.device).reshape(1, count, -1, outputs.shape[1])
        return shaped[:, :, earlier : earlier + steps]

    return encode


def outcome_through(predict: Predict, data: Shards, cases: ProbeInputs) -> np.ndarray:
    """The log-odds or the number for each case, where `predict` gives a risk or a prediction."""
    encode = encoding_through(predict, data)
    parts = [encode(stays)[0, ..., 0][at or (slice(None), -1)] for stays, at in cases.batches if len(stays)]
    outputs = np.concatenate([np.zeros(0), *(part.cpu().numpy() for part in parts)])
    return logit(outputs.clip(_SUREST, 1 - _SUREST)) if cases.outcome.kind == "binary" else outputs
