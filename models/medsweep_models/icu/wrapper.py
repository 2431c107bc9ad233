"""A registered DGP-VAE: raw rows in, latents out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.icu.preprocessing import Grid, longest_stay_minutes, scale_and_fill

WINDOWS_AT_ONCE = 512
MAX_STEPS_IN_ALL = 50_000_000

RunNetwork = Callable[[np.ndarray], np.ndarray]


class LatentTrajectories:
    def __init__(self, run_network: RunNetwork, settings: dict[str, Any], decoder: RunNetwork | None = None) -> None:
        self._encode, self.decoder = run_network, decoder
        self.columns = settings["columns"]  # of the user's training table, if there was one
        self.grid = Grid.from_dict(settings["grid"])
        self._scaling = settings["scaling"]
        self._window = settings["window"]
        self._channels = [f"z{channel}" for channel in range(settings["latent_dim"])]

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One row for each step of each stay, with stays in the order in which they first appear."""
        if rows["stay"].isna().any():
            raise ValueError("Column stay has empty cells.")
        minutes, longest = _numbers(rows, "minute"), longest_stay_minutes(self.grid.step_minutes)
        if not ((minutes >= 0) & (minutes <= longest)).all():
            raise ValueError(f"Column minute must count from admission, from 0 up to {longest // (24 * 60):,} days.")
        values = self.grid.measurements(np.column_stack([_numbers(rows, name) for name in self.grid.names]))
        stay_of_row, stays = pd.factorize(rows["stay"])
        by_stay = pd.Series(minutes).groupby(stay_of_row)
        if by_stay.max().sum() / self.grid.step_minutes > MAX_STEPS_IN_ALL:
            raise ValueError(f"These stays span over {MAX_STEPS_IN_ALL:,} steps. Check column minute, or send fewer.")

        rows_of = by_stay.indices
        latents = [self._latents(minutes[rows_of[stay]], values[rows_of[stay]]) for stay in range(len(stays))]
        lengths = np.array([len(stay) for stay in latents], np.int64)
        steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        nothing = np.empty((0, len(self._channels)), np.float32)
        table = pd.DataFrame(np.concatenate([nothing, *latents]), columns=self._channels)
        table.insert(0, "stay", stays.repeat(lengths))
        table.insert(1, "minute", steps * self.grid.step_minutes)
        return table

    def _latents(self, minutes: np.ndarray, values: np.ndarray) -> np.ndarray:
        inputs = scale_and_fill(self.grid.place(minutes, values), **self._scaling)
        # Zeros are the convolution's own padding, so the last window reads as a shorter one.
        windows = np.pad(inputs, ((0, -len(inputs) % self._window), (0, 0))).reshape(-1, self._window, inputs.shape[1])
        batches = np.split(windows, range(WINDOWS_AT_ONCE, len(windows), WINDOWS_AT_ONCE))
        return np.concatenate([self._encode(batch) for batch in batches]).reshape(-1, len(self._channels))[
            : len(inputs)
        ]


def _numbers(rows: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(rows[name], errors="coerce")
    wrong = numbers.isna() & rows[name].notna()
    # The message holds no value: it may end up in a server's log.
    if rows[name].dtype.kind in "mM" or wrong.any():
        raise ValueError(f"Column {name} must hold plain numbers, and row {wrong.argmax() + 1} does not.")
    return numbers.to_numpy(np.float64, na_value=np.nan)
