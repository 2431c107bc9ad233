"""The steps of a split at which heads are fitted or scored, with their summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import latest_horizons
from medsweep_datasets.icu.preprocessing import step_inputs
from medsweep_datasets.icu.stays import Stays, grid_of, stays_of_split
from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu.heads.summaries import summaries
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.probe_inputs import SCORED_STEPS, labelled_rows
from medsweep_models.icu.trial import IcuTrial

MOST_FITTED = 40_000

_TIMES_BEFORE_THE_HORIZON, _DOUBLINGS_AFTER_IT = 4, 8


@dataclass(frozen=True)
class Cases:
    ids: np.ndarray  # of each one's patient
    stays: np.ndarray
    steps: np.ndarray  # how many have passed, its own included
    features: np.ndarray
    labels: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Cases":
        return Cases(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def patients(self) -> np.ndarray:
        """A number for each one's patient."""
        return np.unique(self.ids, return_inverse=True)[1]


@dataclass(frozen=True)
class CaseSource:
    """`features` takes one stay's `step_inputs` and some of its steps, and gives what a head gets at each."""

    data: Shards
    horizon: int
    features: Callable[[np.ndarray, np.ndarray], np.ndarray]
    device: torch.device


def case_source(trial: IcuTrial) -> CaseSource:
    """With the summaries of a stay's inputs and of the trial's latents."""
    encode, sizes = trial.encoder(), (len(grid_of(trial.data).variables), recent_steps(trial))

    def features(inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        latents = encode(torch.from_numpy(inputs)[None].to(trial.device))[0, 0].cpu().numpy()
        return summaries(inputs, latents, *sizes, steps)

    return CaseSource(trial.data, probe_steps(trial.config, trial.data), features, trial.device)


def recent_steps(trial: IcuTrial) -> int:
    return max(1, probe_steps(trial.config, trial.data) // 4)


def cases_to_fit(source: CaseSource, split: Split) -> Cases:
    """A stay's label stands at the horizon, at four random times before it, and once in each doubling after it.

    The times are drawn with no regard to the stay's length. So at any time, the cases are a fair sample of the stays
    that are still going, which a calibrated risk needs.
    """
    stays, horizon = stays_of_split(source.data, split), source.horizon
    if stays.outcome and stays.outcome.per_step:
        return _at_rows(source, stays, labelled_rows(stays, MOST_FITTED))
    phases = np.random.default_rng(0).random((len(stays.ids), 1))
    before = (np.arange(_TIMES_BEFORE_THE_HORIZON) + phases) / _TIMES_BEFORE_THE_HORIZON
    shares = np.hstack([before, np.ones_like(phases), 2 ** (np.arange(_DOUBLINGS_AFTER_IT) + phases)])
    return _at_rows(
        source, stays, _still_going(source, stays, np.ceil(horizon * shares).astype(np.int64))[:MOST_FITTED]
    )


def cases_to_score(source: CaseSource, split: Split, times: Sequence[int]) -> Cases:
    """The probe's steps or, for a stay's label, the stays that are still going after each of these `times`."""
    stays = stays_of_split(source.data, split)
    if stays.outcome and stays.outcome.per_step:
        return _at_rows(source, stays, labelled_rows(stays, SCORED_STEPS))
    return _at_rows(source, stays, _still_going(source, stays, np.array([times])))


def _still_going(source: CaseSource, stays: Stays, times: np.ndarray) -> np.ndarray:
    """After the horizon, only a death is sure to lie ahead."""
    is_case = (times <= latest_horizons(source.data.manifest, stays.lengths)[:, None]) & ~np.isnan(stays.labels)[
        :, None
    ]
    if not (stays.outcome and stays.outcome.is_death):
        is_case &= times <= source.horizon
    return np.unique((stays.starts[:, None] + times - 1)[is_case])


def _at_rows(source: CaseSource, stays: Stays, rows: np.ndarray) -> Cases:
    starts = stays.starts
    owners, features = starts.searchsorted(rows, side="right") - 1, []
    steps = rows - starts[owners]
    distinct, firsts = np.unique(owners, return_index=True)
    for stay, own in zip(distinct, np.split(steps, firsts[1:]), strict=False):
        past = slice(starts[stay], starts[stay] + own[-1] + 1)
        inputs = step_inputs(stays.values[past], stays.observed[past], stays.static[stay])
        features.append(source.features(inputs, own))
    labels = stays.labels[rows if stays.outcome and stays.outcome.per_step else owners]
    return Cases(np.array(stays.ids)[owners], owners, steps + 1, np.concatenate(features), labels.astype(np.float64))
