"""Training examples, resident on the device."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import Stays, load_stays

# Steps encoded at once, for each model: what stays in a CPU's cache, and what fills a GPU.
STEPS_AT_ONCE = {"cpu": 2**12, "cuda": 2**15}


def in_batches(stays: Tensor) -> tuple[Tensor, ...]:
    """(N, T, D) in parts that are encoded at once."""
    return stays.split(max(1, STEPS_AT_ONCE[stays.device.type] // stays.shape[1]))


def window_of(config: Any, data: Shards) -> int:
    """How many steps a training example has."""
    return config.window or data.manifest.settings["window"]


def whole_windows(stays: Stays, steps: int) -> np.ndarray:
    """The first row of each, when every stay is cut from its start into windows that do not overlap."""
    spans = zip(stays.starts, stays.lengths, strict=True)
    return np.concatenate([np.arange(start, start + length - steps + 1, steps) for start, length in spans])


class TrainingWindows:
    def __init__(self, data: Shards, window: int, device: torch.device) -> None:
        self._stays = stays = data.cached(load_stays, "train")
        self.window, self.device = window, device
        self.variables, self.static_width, self.outcome = stays.values.shape[1], stays.static.shape[1], stays.outcome
        first_rows = whole_windows(stays, window)
        self.starts = torch.from_numpy(first_rows).to(device)
        self.owners = torch.from_numpy(stays.starts.searchsorted(first_rows, side="right") - 1).to(device)
        self.static_table = torch.from_numpy(stays.static).to(device)
        self._offsets = torch.arange(window, device=device)
        self.tables = torch.from_numpy(stays.values).to(device), torch.from_numpy(stays.observed).to(device)

    def first_rows(self, keys: Tensor) -> Tensor:
        """Where in the tables of values and of their mask each key's window starts."""
        return self.starts[keys % len(self.starts)]

    def draw(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The values and mask of the window that each key picks: (...) -> (..., T, D) twice."""
        rows = self.first_rows(keys)[..., None] + self._offsets
        values, observed = (table.index_select(0, rows.flatten()).view(*rows.shape, -1) for table in self.tables)
        return values, observed

    def static(self, keys: Tensor) -> Tensor:
        """(...) -> (..., columns)"""
        return self.static_table[self.owners[keys % len(self.owners)]]

    def labels(self, keys: Tensor) -> Tensor:
        """(...) -> (..., T), with NaN where unknown. A stay's label stands at each of its steps."""
        if self.outcome and self.outcome.per_step:
            return self.label_table[self.first_rows(keys)[..., None] + self._offsets]
        return self.label_table[self.owners[keys % len(self.owners)]][..., None].expand(*keys.shape, self.window)

    @cached_property
    def label_table(self) -> Tensor:
        """A number is taken from its median, in units of its mean absolute deviation."""
        labels = torch.from_numpy(self._stays.labels).to(self.device)
        if not self.outcome or self.outcome.kind == "binary":
            return labels
        apart = labels - labels.nanmedian()
        return apart / apart.abs().nanmean().clamp(min=1e-30)
