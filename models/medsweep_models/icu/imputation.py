"""The objective without labels: how well a model restores observations that were hidden from it.

A fifth of each stay's observed values are hidden, the same for every model, and the gaps are filled as any others
are. The score is the mean over patients of the mean absolute error, in training standard deviations. Squares would
let one typing slip in uncleaned data decide the ranking.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.preprocessing import scale_and_fill, step_inputs
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.windows import in_batches
from medsweep_models.protocols.trial import Score

IMPUTATION_ERROR = "imputation_error"
HIDDEN_SHARE = 0.2
STEPS_OF_A_STAY = 192
STEPS_IN_ALL = 2**17

_PADDED_TO = 8  # steps, so that stays of about one length are encoded together

Decode = Callable[[Tensor], Tensor]  # (models, N, T, Z) -> (models, N, T, D)


@dataclass(frozen=True)
class Gaps:
    """Stays from their admission, in batches of one padded length."""

    patients: list[str]
    filled: list[Tensor]  # each is `step_inputs`, (N, T, ...)
    hidden: list[Tensor]  # each (N, T, D): the true value where it was hidden, and NaN elsewhere
    patient: Tensor  # of each stay of each batch


def gaps(data: Shards, split: Split, device: torch.device) -> Gaps:
    return data.cached(_hide, split, device)


@torch.no_grad()
def imputation_scores(encode: Encode, decode: Decode, scored: Gaps) -> list[Score]:
    sums, counts = [], []
    for filled, hidden in zip(scored.filled, scored.hidden, strict=True):
        errors = torch.where(hidden.isnan(), 0, decode(encode(filled)) - hidden)
        sums.append(errors.abs().sum((2, 3), dtype=torch.float64))
        counts.append((~hidden.isnan()).sum((1, 2)))

    def by_patient(of_stays: Tensor) -> Tensor:
        totals = torch.zeros(*of_stays.shape[:-1], len(scored.patients), dtype=torch.float64)
        return totals.index_add(-1, scored.patient, of_stays.cpu().double())

    means = by_patient(torch.cat(sums, dim=1)) / by_patient(torch.cat(counts))
    return [Score({IMPUTATION_ERROR: own.mean().item()}, scored.patients, {IMPUTATION_ERROR: own}) for own in means]


def _hide(data: Shards, split: Split, device: torch.device) -> Gaps:
    """Of the split's first stays, which are a random sample."""
    stays, random, steps = load_stays(data, split), np.random.default_rng(0), 0
    places: dict[str, int] = {}
    by_length = defaultdict(list)
    for id, start, length, static in zip(stays.ids, stays.starts, stays.lengths, stays.static, strict=True):
        rows = slice(start, start + length)
        filled, hidden = _hide_in_stay(np.where(stays.observed[rows], stays.values[rows], np.nan), static, random)
        by_length[len(filled)].append((filled, hidden, places.setdefault(id, len(places))))
        if (steps := steps + min(length, STEPS_OF_A_STAY)) >= STEPS_IN_ALL:
            break

    inputs, truths, patient = list[Tensor](), list[Tensor](), list[int]()
    for group in by_length.values():
        all_filled, all_hidden, owners = zip(*group, strict=True)
        inputs += in_batches(torch.from_numpy(np.stack(all_filled)).to(device))
        truths += in_batches(torch.from_numpy(np.stack(all_hidden)).to(device))
        patient += owners
    return Gaps(list(places), inputs, truths, torch.tensor(patient))


def _hide_in_stay(
    measured: np.ndarray, static: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """From (steps, D) with NaN where nothing was measured, the model's input and the hidden values, both padded."""
    first = np.nonzero(~np.isnan(measured))[0][0]
    kept = measured[: first + STEPS_OF_A_STAY].copy()
    rows, columns = np.nonzero(~np.isnan(kept))
    chosen = random.permutation(len(rows))[: math.ceil(HIDDEN_SHARE * len(rows))]
    cells, hidden = (rows[chosen], columns[chosen]), np.full_like(kept, np.nan)
    hidden[cells], kept[cells] = kept[cells], np.nan
    padding = (0, -len(kept) % _PADDED_TO), (0, 0)
    inputs = step_inputs(scale_and_fill(kept, [0], [1]), ~np.isnan(kept), static)
    return np.pad(inputs, padding), np.pad(hidden, padding, constant_values=np.nan)
