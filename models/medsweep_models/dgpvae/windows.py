"""Training examples, resident on the device."""

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import load_stays
from medsweep_models.dgpvae.config import Config


def window_of(config: Config, data: Shards) -> int:
    return config.window or data.manifest.settings["window"]


class TrainingWindows:
    """Every training stay, cut from its start into whole windows that do not overlap."""

    def __init__(self, data: Shards, window: int, device: torch.device) -> None:
        stays = data.cached(load_stays, "train")
        first_rows = [
            np.arange(start, start + length - window + 1, window)
            for start, length in zip(stays.starts, stays.lengths, strict=True)
        ]
        self.window, self.device = window, device
        self.variables = stays.values.shape[1]
        self._first_rows = torch.from_numpy(np.concatenate(first_rows)).to(device)
        self._offsets = torch.arange(window, device=device)
        self._values = torch.from_numpy(stays.values).to(device)
        self._observed = torch.from_numpy(stays.observed).to(device)

    def draw(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The values and mask of the window that each key picks: (...) -> (..., T, D) twice."""
        rows = self._first_rows[keys % len(self._first_rows)][..., None] + self._offsets
        values, observed = (
            table.index_select(0, rows.flatten()).view(*rows.shape, -1) for table in (self._values, self._observed)
        )
        return values, observed


def training_windows(config: Config, data: Shards, device: torch.device) -> TrainingWindows:
    return data.cached(TrainingWindows, window_of(config, data), device)
