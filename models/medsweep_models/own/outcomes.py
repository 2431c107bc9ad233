"""Examples that predict a stay's outcome from its first steps, which follow the probe's rule for who is scored."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import latest_horizons, require_enough_stays
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.stays import KIND, Stays, grid_of, stays_of_split
from medsweep_datasets.shards.manifest import Split


def outcomes_at_horizon(
    data: Shards, split: Split, patients: Sequence[str], tensors: Sequence[Tensor]
) -> tuple[np.ndarray, np.ndarray] | None:
    """For each example, whether its stay is still going after the input's steps, and its label.

    None unless every input is the start of a stay, with any padding after a shorter one, and a target is its outcome.
    """
    inputs, *targets = tensors
    outcome = outcome_of(data.manifest) if data.manifest.kind == KIND else None
    if not outcome or outcome.per_step or inputs.shape[2:] != (len(grid_of(data).variables),):
        return None
    stays = stays_of_split(data, split)
    for target in targets:
        flat = target.reshape(len(target), -1)
        if flat.shape[1] in (1, inputs.shape[1]) and (flat == flat[:, :1]).all():
            labels = flat[:, 0].float().cpu().numpy()
            if (matched := _stays_of(stays, patients, inputs.cpu().numpy(), labels)) is not None:
                require_enough_stays(data, inputs.shape[1], "Predict earlier: let `examples` give {} steps.".format)
                return latest_horizons(data.manifest, stays.lengths[matched]) >= inputs.shape[1], labels
    return None


def _stays_of(stays: Stays, patients: Sequence[str], inputs: np.ndarray, labels: np.ndarray) -> list[int] | None:
    starts, of_patient = stays.starts, defaultdict[str, list[int]](list)
    for stay in np.argsort(-stays.lengths, kind="stable"):  # a short stay may start as a longer one does
        of_patient[stays.ids[stay]].append(stay)
    matched = []
    for patient, window, label in zip(patients, inputs, labels, strict=True):
        for stay in of_patient[patient]:
            start = stays.values[starts[stay] :][: min(len(window), stays.lengths[stay])]
            if label == stays.labels[stay] and np.array_equal(start, window[: len(start)]):
                of_patient[patient].remove(stay)
                of_patient[patient].append(stay)  # so that stays with one start are each taken once
                matched.append(stay)
                break
        else:
            return None
    return matched
