"""Examples that predict a stay's outcome from its first steps, which follow the probe's rule for who is scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import latest_horizons, require_enough_stays, task_of
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.stays import Stays, stays_of_split
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.icu.layout import locate, values_in
from medsweep_models.own.inputs import leaves


def at_horizon(data: Shards, examples: ArrayExamples) -> ArrayExamples:
    """Without the stays that are over after the input's steps, and with the others' labels.

    Unchanged unless every input is the start of a stay, with any padding after a shorter one, and a target is its
    outcome.
    """
    outcome, inputs = outcome_of(data.manifest), leaves(examples.tensors[0])
    if not outcome or outcome.per_step or all(one.ndim != 3 for one in inputs):
        return examples
    stays = stays_of_split(data, examples.split)
    if (values := _values_among(stays, examples.patients, inputs)) is None:
        return examples
    steps = values.shape[1]
    for target in leaves(examples.tensors[1:]):
        flat = target.reshape(len(target), -1)
        if flat.shape[1] in (1, steps) and (flat == flat[:, :1]).all():
            labels = flat[:, 0].float().cpu()
            if (matched := _stays_of(stays, examples.patients, values.cpu().numpy(), labels.numpy())) is not None:
                require_enough_stays(data, steps, "Predict earlier: let `examples` give {} steps.".format)
                going = torch.from_numpy(latest_horizons(data.manifest, stays.lengths[matched]) >= steps)
                kept, labels = examples.only(going), labels[going]
                return replace(
                    kept, labels=labels, task=task_of(data, steps, kept.patients, len(labels), labels.numpy())
                )
    return examples


def _values_among(stays: Stays, patients: Sequence[str], inputs: list[Tensor]) -> Tensor | None:
    """Any further inputs may be the user's own, such as the time since each measurement."""
    located = (([one], locate(stays, patients, [one])) for one in inputs)
    return next((values_in(found.layout, own, stays.values.shape[1]) for own, found in located if found), None)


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
