"""A registered ICU model: raw rows in, a row for each step out. Models embed this file, so it has no torch."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.icu.preprocessing import Grid, longest_stay_minutes, scale_and_fill
from medsweep_datasets.icu.unit_check import UnitCheck
from medsweep_models.icu.causal_rows import RunNetwork, in_blocks, in_trailing_windows

MAX_STEPS_IN_ALL = 50_000_000


class LatentTrajectories:
    kind = "icu-series"

    def __init__(self, run_network: RunNetwork, settings: dict[str, Any], decoder: RunNetwork | None = None) -> None:
        self._network, self._decoder, self._settings = run_network, decoder, settings
        # A training record may be known to last longer than its rows. A stay that is still going is not.
        self._grid = replace(Grid.from_dict(settings["grid"]), min_steps=1)
        self._channels = [f"z{channel}" for channel in range(settings["latent_dim"])]

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A row for each step of each stay up to its last row's, with stays in the order in which they first appear."""
        grid = self._grid
        if rows["stay"].isna().any():
            raise ValueError("Column stay has empty cells.")
        minutes, longest = _numbers(rows, "minute"), longest_stay_minutes(grid.step_minutes)
        if not ((minutes >= 0) & (minutes <= longest)).all():
            raise ValueError(f"Column minute must count from admission, from 0 up to {longest // (24 * 60):,} days.")
        values = np.column_stack([_numbers(rows, name) for name in grid.names])
        stay_of_row, stays = pd.factorize(rows["stay"])
        by_stay = pd.Series(minutes).groupby(stay_of_row)
        if by_stay.max().sum() / grid.step_minutes > MAX_STEPS_IN_ALL:
            raise ValueError(f"These stays span over {MAX_STEPS_IN_ALL:,} steps. Check column minute, or send fewer.")

        check, measurements, inputs = UnitCheck(grid, self._settings["usual"]), grid.measurements(values), []
        for _, own in sorted(by_stay.indices.items()):
            check.add(values[own])
            inputs.append(scale_and_fill(grid.place(minutes[own], measurements[own]), **self._settings["scaling"]))
        check.verify()

        lengths = np.array([len(stay) for stay in inputs], np.int64)
        steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        table = pd.DataFrame(self._outputs(inputs, steps), columns=self._channels)
        table.insert(0, "stay", stays.repeat(lengths))
        table.insert(1, "minute", steps * grid.step_minutes)
        return table

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """(N, steps, Z) -> (N, steps, variables), scaled."""
        if self._decoder is None:
            raise ValueError("Only a model that was trained without labels has a decoder.")
        return self._decoder(latents.reshape(-1, 1, latents.shape[2])).reshape(*latents.shape[:2], -1)

    def _outputs(self, inputs: list[np.ndarray], steps: np.ndarray) -> np.ndarray:
        if not inputs:
            return np.empty((0, len(self._channels)), np.float32)
        if (look_back := self._settings["look_back"]) is None:
            return in_trailing_windows(self._network, np.concatenate(inputs), steps, self._settings["window"])
        return in_blocks(self._network, np.concatenate(inputs), steps, look_back)


def _numbers(rows: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(rows[name], errors="coerce")
    wrong = numbers.isna() & rows[name].notna()
    # The message holds no value: it may end up in a server's log.
    if rows[name].dtype.kind in "mM" or wrong.any():
        raise ValueError(f"Column {name} must hold plain numbers, and row {wrong.argmax() + 1} does not.")
    return numbers.to_numpy(np.float64, na_value=np.nan)
