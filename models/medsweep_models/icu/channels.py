"""An ICU model's channels: their rotation, what each one follows, and PCA in their place. All from training stays."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import grid_of, load_stays
from medsweep_models.autoencoding.model import Autoencoder, Encode, alone
from medsweep_models.autoencoding.rotation import Moments, Rotation, RotationKind, fit_rotation
from medsweep_models.icu.imputation import Decode
from medsweep_models.icu.windows import in_batches
from medsweep_models.protocols.readout import ResultTable

SAMPLED_STAYS, SAMPLED_STEPS = 500, 128

_WEAKEST_NAMED, _MOST_NAMED = 0.3, 4
_UNCHANGING = 0.95  # an autocorrelation


def rotation_of(config: Any) -> RotationKind:
    return getattr(config, "rotation", "none")


def encoder_of(model: Autoencoder, data: Shards) -> Encode:
    """Its causal encoder, for stays as `step_inputs` gives them."""
    encode, taken = alone(model.causal_encoder()), None if model.takes_context else len(grid_of(data).variables)
    return lambda stays: encode(stays[..., :taken])


def moments_of(encode: Encode, channels: Sequence[int], data: Shards, device: torch.device) -> list[Moments]:
    """For each model, whose latents may be padded past its `channels`."""
    inputs, inside = data.cached(_sample, device)
    latents = torch.cat([encode(batch) for batch in in_batches(inputs)], dim=1).cpu().numpy()
    values = inputs[..., : len(grid_of(data).variables)].cpu().numpy()
    with np.errstate(all="ignore"):  # a diverged model's are NaN, and it is not rotated
        return [Moments.of(own[..., :size], values, inside) for own, size in zip(latents, channels, strict=True)]


def rotations(encode: Encode, configs: Sequence[Any], data: Shards, device: torch.device) -> list[Rotation]:
    found = moments_of(encode, [config.latent_dim for config in configs], data, device)
    return [fit_rotation(rotation_of(config), moments) for config, moments in zip(configs, found, strict=True)]


def with_rotation(model: Autoencoder, config: Any, data: Shards, device: torch.device) -> Autoencoder:
    """The model itself, or a copy that has the configuration's rotation in its weights."""
    if rotation_of(config) == "none":
        return model
    (rotation,) = rotations(encoder_of(model, data), [config], data, device)
    (model := deepcopy(model)).rotate(rotation)
    return model


def rotated(
    encode: Encode, decode: Decode, configs: Sequence[Any], data: Shards, device: torch.device
) -> tuple[Encode, Decode]:
    """For a pack, what `Autoencoder.rotate` does to one model's weights."""
    if all(rotation_of(config) == "none" for config in configs):
        return encode, decode
    width = max(config.latent_dim for config in configs)
    matrices, centres = np.tile(np.eye(width), (len(configs), 1, 1)), np.zeros((len(configs), 1, 1, width))
    for model, rotation in enumerate(rotations(encode, configs, data, device)):
        size = len(rotation.centre)
        matrices[model, :size, :size], centres[model, ..., :size] = rotation.matrix, rotation.centre
    arrays = matrices.swapaxes(1, 2), np.linalg.inv(matrices).swapaxes(1, 2), centres
    forth, back, centre = (torch.from_numpy(array).to(device, torch.float32) for array in arrays)

    def times(z: Tensor, matrix: Tensor) -> Tensor:
        return (z.flatten(1, 2) @ matrix).view(z.shape)

    return lambda stays: times(encode(stays) - centre, forth), lambda z: decode(times(z, back) + centre)


def rotated_pca(kind: RotationKind, channels: int, data: Shards, device: torch.device) -> Encode:
    """The leading principal components of each step's values, rotated as a model's channels are."""
    variables = len(grid_of(data).variables)
    (moments,) = moments_of(lambda stays: stays[None], [variables], data, device)
    axes = moments.principal_axes()[1][:channels]
    arrays = (fit_rotation(kind, moments.under(axes)).matrix @ axes).T, moments.mean
    matrix, centre = (torch.tensor(array, dtype=torch.float32, device=device) for array in arrays)
    return lambda stays: ((stays[..., :variables] - centre) @ matrix)[None]


def channel_table(encode: Encode, channels: int, data: Shards, device: torch.device) -> ResultTable:
    (moments,) = moments_of(encode, [channels], data, device)
    grid, variances = grid_of(data), np.maximum(moments.covariance.diagonal(), 1e-30)
    correlations = moments.with_variables / np.sqrt(variances)
    autocorrelations = moments.lagged.diagonal(axis1=1, axis2=2) / variances
    hours = np.array([0, *moments.lags]) * grid.step_minutes / 60
    rows: list[list[Any]] = []
    for channel, (own, lagged) in enumerate(zip(correlations.T, autocorrelations.T, strict=True)):
        named = [column for column in np.argsort(-np.abs(own))[:_MOST_NAMED] if abs(own[column]) >= _WEAKEST_NAMED]
        follows = ", ".join(f"{grid.names[column]} ({own[column]:+.2f})" for column in named)
        kept = np.array([1, *lagged])
        rows.append([f"z{channel}", follows or "no single variable", _time_scale(hours, kept), f"{kept[-1]:.2f}"])
    caption = (
        f"The variables that each channel follows, with their correlation if it is {_WEAKEST_NAMED} or more, in up to "
        f"{SAMPLED_STAYS} training stays. The last column is its autocorrelation after {hours[-1]:.3g} hours. Its time "
        "scale is the lag at which that has fallen half as far, so a patient's own level does not count."
    )
    return ResultTable("channels", caption, ["channel", "follows", "time scale", "lasts"], rows)


def _time_scale(hours: np.ndarray, autocorrelations: np.ndarray) -> str:
    if not autocorrelations[-1] < _UNCHANGING:
        return "hardly changes"
    after = np.argmax(autocorrelations < (half := (1 + autocorrelations[-1]) / 2))
    around = [after, after - 1]
    return f"{float(f'{np.interp(half, autocorrelations[around], hours[around]):.2g}'):g} hours"


def _sample(data: Shards, device: torch.device) -> tuple[Tensor, np.ndarray]:
    """The start of the first training stays, which are a random sample, and which of those steps are in the stay."""
    stays = data.cached(load_stays, "train")
    lengths = stays.lengths[:SAMPLED_STAYS, None]
    steps = np.arange(min(lengths.max(), SAMPLED_STEPS))
    inputs = stays.inputs(stays.starts[:SAMPLED_STAYS, None] + np.minimum(steps, lengths - 1))
    return torch.from_numpy(inputs).to(device), steps < lengths
