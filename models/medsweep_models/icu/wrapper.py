"""A registered ICU model: raw rows in, a row for each step out. Models embed this file, so it has no torch."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.icu.preprocessing import Grid, longest_stay_minutes, scale_and_fill, step_inputs
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.unit_check import UnitCheck
from medsweep_models.icu.causal_rows import RunNetwork, in_blocks, in_trailing_windows
from medsweep_models.icu.heads.head import Head
from medsweep_models.icu.heads.summaries import summaries
from medsweep_models.icu.static_rows import plain_numbers, static_of_stays

MAX_STEPS_IN_ALL = 50_000_000
LATENTS = "latents"

_STEPS_AT_ONCE = 30_000


class LatentTrajectories:
    kind = "icu-series"

    def __init__(self, run_network: RunNetwork, settings: dict[str, Any], decoder: RunNetwork | None = None) -> None:
        self._network, self._decoder, self._settings = run_network, decoder, settings
        # A training record may be known to last longer than its rows. A stay that is still going is not.
        self._grid = replace(Grid.from_dict(settings["grid"]), min_steps=1)
        self._channels = [f"z{channel}" for channel in range(settings["latent_dim"])]
        self._static = {column: StaticInput(**fields) for column, fields in settings["static"].items()}
        self._head = Head.from_json(settings["head"]) if settings["output"] else None

    def predict(self, rows: pd.DataFrame, output: str = LATENTS) -> pd.DataFrame:
        """A row for each step of each stay up to its last row's, with stays in the order in which they first appear."""
        if output not in (offered := [LATENTS, *filter(None, [self._settings["output"]])]):
            raise ValueError(f"This model's output is {' or '.join(map(repr, offered))}.")
        if output != LATENTS:
            return self.predict_with_outcome(rows)[1]
        stays, inputs = self._inputs(rows, with_outcome=False)
        return self._table(stays, inputs, self._latents(inputs), self._channels)

    def predict_with_outcome(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The latents, and the risk or the prediction."""
        assert self._head
        stays, inputs = self._inputs(rows, with_outcome=True)
        latents, outputs, end = self._latents(inputs), [np.zeros(0)], 0
        for stay in inputs:
            own, sizes = latents[end : (end := end + len(stay))], (len(self._grid.variables), self._settings["recent"])
            for steps in np.array_split(np.arange(len(stay)), len(stay) // _STEPS_AT_ONCE + 1):
                outputs.append(self._head(summaries(stay[: steps[-1] + 1], own[: steps[-1] + 1], *sizes, steps)))
        name, outcome = self._settings["output"], np.concatenate(outputs)[:, None]
        outcome = np.exp(-np.logaddexp(0, -outcome)) if name == "risk" else outcome
        return self._table(stays, inputs, latents, self._channels), self._table(stays, inputs, outcome, [name])

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """(N, steps, Z) -> (N, steps, variables), scaled."""
        if self._decoder is None:
            raise ValueError("Only a model that was trained without labels has a decoder.")
        return self._decoder(latents.reshape(-1, 1, latents.shape[2])).reshape(*latents.shape[:2], -1)

    def _inputs(self, rows: pd.DataFrame, with_outcome: bool) -> tuple[pd.Index, list[np.ndarray]]:
        """The stays, and each one's `step_inputs`."""
        grid = self._grid
        if rows["stay"].isna().any():
            raise ValueError("Column stay has empty cells.")
        minutes, longest = plain_numbers(rows["minute"]), longest_stay_minutes(grid.step_minutes)
        if not ((minutes >= 0) & (minutes <= longest)).all():
            raise ValueError(f"Column minute must count from admission, from 0 up to {longest // (24 * 60):,} days.")
        values = np.column_stack([plain_numbers(rows[name]) for name in grid.names])
        stay_of_row, stays = pd.factorize(rows["stay"])
        by_stay = pd.Series(minutes).groupby(stay_of_row)
        if by_stay.max().sum() / grid.step_minutes > MAX_STEPS_IN_ALL:
            raise ValueError(f"These stays span over {MAX_STEPS_IN_ALL:,} steps. Check column minute, or send fewer.")
        static = np.zeros((len(stays), sum(len(one.columns) for one in self._static.values())))
        if with_outcome or self._settings["encodes_static"]:
            static = static_of_stays(rows, stay_of_row, self._static, is_needed=with_outcome)

        check, measurements, inputs = UnitCheck(grid, self._settings["usual"]), grid.measurements(values), []
        for stay, own in sorted(by_stay.indices.items()):
            check.add(values[own])
            gridded = grid.place(minutes[own], measurements[own])
            inputs.append(
                step_inputs(scale_and_fill(gridded, **self._settings["scaling"]), ~np.isnan(gridded), static[stay])
            )
        check.verify()
        return stays, inputs

    def _latents(self, inputs: list[np.ndarray]) -> np.ndarray:
        if not inputs:
            return np.empty((0, len(self._channels)), np.float32)
        taken, steps = np.concatenate([stay[:, : self._settings["network_width"]] for stay in inputs]), _steps(inputs)
        if (look_back := self._settings["look_back"]) is None:
            return in_trailing_windows(self._network, taken, steps, self._settings["window"])
        return in_blocks(self._network, taken, steps, look_back)

    def _table(self, stays: pd.Index, inputs: list[np.ndarray], outputs: np.ndarray, names: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(outputs, columns=names)
        table.insert(0, "stay", stays.repeat(np.array([len(stay) for stay in inputs], np.int64)))
        table.insert(1, "minute", _steps(inputs) * self._grid.step_minutes)
        return table


def _steps(inputs: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(np.arange(len(stay)) for stay in inputs)])
