"""The objective without labels: how well a model restores observations that were hidden from it.

A fifth of each stay's observed values are hidden, the same for every model, and the gaps are filled as any others
are. The score is the mean over patients of the mean absolute error, in training standard deviations. Squares would
let one typing slip in uncleaned data decide the ranking.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.preprocessing import scale_and_fill
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.windows import STEPS_AT_ONCE
from medsweep_models.protocols.trial import Score

IMPUTATION_ERROR = "imputation_error"
HIDDEN_SHARE = 0.2
STEPS_OF_A_STAY = 192
STEPS_IN_ALL = 2**17

Decode = Callable[[Tensor], Tensor]  # (models, N, T, Z) -> (models, N, T, D)


@dataclass(frozen=True)
class Gaps:
    """The windows that have a hidden value."""

    patients: list[str]
    windows: Tensor  # (N, T, D)
    hidden: Tensor  # (N, T, D): the true value where it was hidden, and NaN elsewhere
    patient: Tensor  # (N,)


def gaps(data: Shards, split: Split, window: int, device: torch.device) -> Gaps:
    return data.cached(_hide, split, window, device)


@torch.no_grad()
def imputation_scores(encode: Encode, decode: Decode, scored: Gaps) -> list[Score]:
    at_once, sums = max(1, STEPS_AT_ONCE[scored.windows.device.type] // scored.windows.shape[1]), []
    for windows, hidden in zip(scored.windows.split(at_once), scored.hidden.split(at_once), strict=True):
        errors = torch.where(hidden.isnan(), 0, decode(encode(windows)) - hidden)
        sums.append(errors.abs().sum((2, 3), dtype=torch.float64))

    def by_patient(of_windows: Tensor) -> Tensor:
        totals = torch.zeros(*of_windows.shape[:-1], len(scored.patients), dtype=torch.float64)
        return totals.index_add(-1, scored.patient, of_windows.cpu().double())

    means = by_patient(torch.cat(sums, dim=1)) / by_patient((~scored.hidden.isnan()).sum((1, 2)))
    return [Score({IMPUTATION_ERROR: own.mean().item()}, scored.patients, {IMPUTATION_ERROR: own}) for own in means]


def _hide(data: Shards, split: Split, window: int, device: torch.device) -> Gaps:
    """Of the split's first stays, which are a random sample. What is hidden does not depend on the window."""
    stays, random, steps = load_stays(data, split), np.random.default_rng(0), 0
    places: dict[str, int] = {}
    windows, truths, patient = [], [], []
    for id, start, length in zip(stays.ids, stays.starts, stays.lengths, strict=True):
        values = stays.values[start : start + length]
        kept = np.where(stays.observed[start : start + length], values, np.nan)
        rows, columns = np.nonzero(~np.isnan(kept))
        early = int((rows < rows[0] + STEPS_OF_A_STAY).sum())
        chosen = random.permutation(early)[: math.ceil(HIDDEN_SHARE * early)]
        cells, hidden = (rows[chosen], columns[chosen]), np.full_like(values, np.nan)
        hidden[cells], kept[cells] = values[cells], np.nan

        padding, shape = ((0, -length % window), (0, 0)), (-1, window, values.shape[1])
        with_gaps = np.unique(cells[0] // window)
        # Zeros past a stay's end are the convolution's own padding.
        windows.append(np.pad(scale_and_fill(kept, [0], [1]), padding).reshape(shape)[with_gaps])
        truths.append(np.pad(hidden, padding, constant_values=np.nan).reshape(shape)[with_gaps])
        patient += [places.setdefault(id, len(places))] * len(with_gaps)
        if (steps := steps + min(length, STEPS_OF_A_STAY)) >= STEPS_IN_ALL:
            break
    inputs, truth = (torch.from_numpy(np.concatenate(parts)).to(device) for parts in (windows, truths))
    return Gaps(list(places), inputs, truth, torch.tensor(patient))
