"""A registered ICU model: raw rows in, a row for each step out. Models embed this file, so it has no torch."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.icu.gridding import batches_of_stays, inputs_of_stays
from medsweep_datasets.icu.preprocessing import Grid, longest_stay_minutes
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
        stays, lengths, inputs = self._inputs(rows, with_outcome=False)
        return self._table(stays, lengths, self._latents(lengths, inputs), self._channels)

    def predict_with_outcome(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The latents, and the risk or the prediction."""
        assert self._head
        stays, lengths, inputs = self._inputs(rows, with_outcome=True)
        latents, outputs = self._latents(lengths, inputs), [np.zeros(0)]
        for first, end in pairwise([0, *np.cumsum(lengths)]):
            stay, own = inputs[first:end], latents[first:end]
            for steps in np.array_split(np.arange(len(stay)), len(stay) // _STEPS_AT_ONCE + 1):
                outputs.append(self._head(self._features(stay[: steps[-1] + 1], own[: steps[-1] + 1], steps)))
        name, outcome = self._settings["output"], np.concatenate(outputs)[:, None]
        outcome = np.exp(-np.logaddexp(0, -outcome)) if name == "risk" else outcome
        return self._table(stays, lengths, latents, self._channels), self._table(stays, lengths, outcome, [name])

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """(N, steps, Z) -> (N, steps, variables), scaled."""
        if self._decoder is None:
            raise ValueError("Only a model that was trained without labels has a decoder.")
        return self._decoder(latents.reshape(-1, 1, latents.shape[2])).reshape(*latents.shape[:2], -1)

    def _inputs(self, rows: pd.DataFrame, with_outcome: bool) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """The stays, their numbers of steps, and their `step_inputs` end to end."""
        grid = self._grid
        if rows["stay"].isna().any():
            raise ValueError("Column stay has empty cells.")
        minutes, longest = plain_numbers(rows["minute"]), longest_stay_minutes(grid.step_minutes)
        if not ((minutes >= 0) & (minutes <= longest)).all():
            raise ValueError(f"Column minute must count from admission, from 0 up to {longest // (24 * 60):,} days.")
        columns = [plain_numbers(rows[name]) for name in grid.names]
        stay_of_row, stays = pd.factorize(rows["stay"])
        last_minutes = pd.Series(minutes).groupby(stay_of_row).max().to_numpy()
        if last_minutes.sum() / grid.step_minutes > MAX_STEPS_IN_ALL:
            raise ValueError(f"These stays span over {MAX_STEPS_IN_ALL:,} steps. Check column minute, or send fewer.")
        static = np.zeros((len(stays), sum(len(one.columns) for one in self._static.values())))
        if with_outcome or self._settings["encodes_static"]:
            static = static_of_stays(rows, stay_of_row, self._static, is_needed=with_outcome)

        counts, lengths = np.bincount(stay_of_row), grid.step_of(last_minutes) + 1
        inputs, end = np.empty((lengths.sum(), 2 * len(columns) + static.shape[1]), np.float32), 0
        check, by_stay = UnitCheck(grid, self._settings["usual"]), np.argsort(stay_of_row, kind="stable")
        for batch, places in batches_of_stays(counts, lengths, len(columns)):
            own, sizes = by_stay[places], counts[batch]
            values = np.array([column[own] for column in columns]).T
            check.add(values, np.cumsum(sizes) - sizes)
            measurements = grid.measurements(values)
            found = inputs_of_stays(grid, self._settings["scaling"], sizes, minutes[own], measurements, static[batch])
            inputs[end : (end := end + len(found))] = found
        check.verify()
        return stays, lengths, inputs

    def _latents(self, lengths: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        if not len(inputs):
            return np.empty((0, len(self._channels)), np.float32)
        taken, steps = inputs[:, : self._settings["network_width"]], steps_within_stays(lengths)
        if (look_back := self._settings["look_back"]) is None:
            return in_trailing_windows(self._network, taken, steps, self._settings["window"])
        return in_blocks(self._network, taken, steps, look_back)

    def _features(self, inputs: np.ndarray, latents: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """What the head is given at these steps of one stay."""
        return summaries(inputs, latents, len(self._grid.variables), self._settings["recent"], steps)

    def _table(self, stays: pd.Index, lengths: np.ndarray, outputs: np.ndarray, names: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(outputs, columns=names)
        table.insert(0, "stay", stays.repeat(lengths))
        table.insert(1, "minute", steps_within_stays(lengths) * self._grid.step_minutes)
        return table


def steps_within_stays(lengths: np.ndarray) -> np.ndarray:
    """Each step's number within its stay."""
    return np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)
