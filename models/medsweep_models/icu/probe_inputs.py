"""The cases that a probe is fitted on or scores: stays at the horizon, or labelled steps."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import cohort_at, task_of
from medsweep_datasets.icu.outcome import Outcome, outcome_of
from medsweep_datasets.icu.stays import Stays, stays_of_split
from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu.windows import STEPS_AT_ONCE, in_batches

PROBE_TRAINING_STAYS = 6000
PROBE_TRAINING_STEPS = 20_000
SCORED_STEPS = 100_000

Batch = tuple[Tensor, tuple[Tensor, Tensor] | None]  # `step_inputs`, and each case's stay and step if not the last


@dataclass(frozen=True)
class ProbeInputs:
    """On a device."""

    outcome: Outcome
    ids: list[str]  # of each case's patient
    batches: list[Batch]
    static: Tensor  # (cases, columns). A step's last column is the log of its number.
    labels: Tensor  # (cases,)
    stays: int
    ended: int
    task: str


def probe_inputs(data: Shards, split: Split, horizon: int, device: torch.device, is_whole: bool = False) -> ProbeInputs:
    """The training split gives a sample, unless `is_whole`."""
    outcome, is_fitted = outcome_of(data.manifest), split == "train" and not is_whole
    assert outcome
    if outcome.per_step:
        stays = stays_of_split(data, split)
        rows = labelled_rows(stays, PROBE_TRAINING_STEPS if is_fitted else SCORED_STEPS)
        owners, steps, batches = _step_batches(stays, rows, device)
        ids, labels, ended = [stays.ids[stay] for stay in owners], stays.labels[stays.starts[owners] + steps], 0
        static, count = np.column_stack([stays.static[owners], np.log1p(steps)]), len(set(owners))
    else:
        cohort = cohort_at(data, split, horizon, PROBE_TRAINING_STAYS if is_fitted else None)
        batches = [(batch, None) for batch in in_batches(torch.from_numpy(cohort.inputs).to(device))]
        ids, static, labels, ended, count = cohort.ids, cohort.static, cohort.labels, cohort.ended, len(cohort.ids)
    tensors = (torch.from_numpy(array).to(device, torch.float32) for array in (static, labels))
    task = task_of(data, horizon, ids, count, labels)
    return ProbeInputs(outcome, ids, batches, next(tensors), next(tensors), count, ended, task)


def labelled_rows(stays: Stays, most: int) -> np.ndarray:
    """A fixed sample. It comes from the split's first stays, which are a random one, so that few need encoding."""
    rows = np.flatnonzero(~np.isnan(stays.labels))
    pool = rows[: max(8 * most, rows.searchsorted(stays.starts[:1000][-1]))]
    return np.sort(np.random.default_rng(0).permutation(pool)[:most])


def _step_batches(stays: Stays, rows: np.ndarray, device: torch.device) -> tuple[np.ndarray, np.ndarray, list[Batch]]:
    """Each case's stay and step, in the order of the batches. Stays of like length share one, padded at their ends."""
    starts = stays.starts
    owners = starts.searchsorted(rows, side="right") - 1
    needed = np.zeros(len(starts), np.int64)
    np.maximum.at(needed, owners, rows - starts[owners] + 1)
    order = np.lexsort((owners, -needed[owners]))
    owners, steps = owners[order], (rows - starts[owners])[order]
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    batches, done = list[Batch](), 0
    while done < len(firsts):
        length = needed[owners[firsts[done]]]
        own = firsts[done : (done := done + max(1, STEPS_AT_ONCE[device.type] // length))]
        cases, members = slice(own[0], firsts[done] if done < len(firsts) else None), owners[own]
        values = stays.inputs(starts[members, None] + np.minimum(np.arange(length), needed[members, None] - 1))
        places = np.cumsum(np.diff(owners[cases], prepend=-1) != 0) - 1
        batch, stay, step = (torch.from_numpy(array).to(device) for array in (values, places, steps[cases]))
        batches.append((batch, (stay, step)))
    return owners, steps, batches
