"""Runs a network on a split, and the user's `score` on its outputs: all at once or, if they are large, one by one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import OWN_DATA
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.data.batches import Batch, plain
from medsweep_models.own.data.examples import Examples
from medsweep_models.own.data.lazy import strangers_error
from medsweep_models.own.inputs import Network, leaves, mapped, shape_of
from medsweep_models.own.metrics import MOST_CLASSES, score_from
from medsweep_models.own.parts import Parts, asks_for, named
from medsweep_models.own.seeding import CPU
from medsweep_models.protocols.trial import Score

if TYPE_CHECKING:
    from medsweep_models.own.trial import ModuleTrial

MOST_GATHERED = 1000  # numbers in an output or a target of a Dataset's example, such as ImageNet's logits
MOST_VALUES = 10_000  # of one metric for one example
_TELLING_LENGTH = 5


class _NotANumber(Exception):
    """An output is NaN, which a rank statistic would hide."""


@torch.no_grad()
def score_of(network: Network, trial: "ModuleTrial", examples: Examples) -> Score:
    parts, data, held = trial.parts, trial.data, list[Batch]()
    outputs = _outputs(network, examples.scoring(trial.batch_size), trial.device)
    try:
        for batch in outputs:
            held.append(batch)
            if not isinstance(examples, ArrayExamples) and not _can_be_gathered(batch, held[0]):
                patients, values = _one_by_one(chain(held, outputs), parts)
                score = score_from(values, patients, parts, data, examples)
                break
        else:
            whole = ArrayExamples.of_batches(examples.split, held).rows(slice(None))
            patients, score = [*whole.patients], score_outputs(whole, parts, data, examples)
    except _NotANumber:
        return Score({parts.objective.name: torch.nan})
    if data.manifest.kind == OWN_DATA and {*patients} != {*data.manifest.splits[examples.split]}:
        raise strangers_error(named("examples", parts.examples), examples.split)
    return score


def score_outputs(whole: Batch, parts: Parts, data: Shards, examples: Examples) -> Score:
    """`whole` has a split's outputs in place of its inputs."""
    return score_from(_values(whole, parts), whole.patients, parts, data, examples)


def _outputs(network: Network, batches: Iterable[Batch], device: torch.device) -> Iterator[Batch]:
    """On the CPU, with the outputs in place of the inputs."""
    for batch in batches:
        if not isinstance(outputs := network(batch.to(device).inputs), Tensor):
            raise InputError(
                "The network's `forward` must give one tensor. The loss may call other methods for the rest."
            )
        if outputs.isnan().any():
            raise _NotANumber
        patients = [*batch.patients] * (len(outputs) if len(batch.patients) == 1 else 1)  # one item, of several crops
        yield Batch(patients, outputs, batch.targets).to(CPU)


def _can_be_gathered(batch: Batch, first: Batch) -> bool:
    is_small = all(isinstance(one, Tensor) and one[0].numel() <= MOST_GATHERED for one in leaves(batch[1:]))
    return is_small and shape_of(batch[1:]) == shape_of(first[1:])


def _one_by_one(batches: Iterable[Batch], parts: Parts) -> tuple[list[str], dict[str, Tensor]]:
    """Each metric's values as (examples, most values), padded with NaN."""
    patients, rows = list[str](), defaultdict[str, list[Tensor]](list)
    for batch in batches:
        for place, patient in enumerate(batch.patients):
            patients.append(patient)
            for name, value in _values(Batch([patient], *_row(batch[1:], place)), parts).items():
                if value.shape[:1] != (1,) or value.numel() > MOST_VALUES:
                    raise InputError(
                        f"{named('score', parts.score)} gave {name} the shape {tuple(value.shape)}. These outputs are "
                        "large or differ in size, so it gets batches of one example, and must give a value or a few "
                        "for each: (N,) or (N, classes). A mean over a batch cannot be pooled."
                    )
                rows[name].append(value.double().flatten().clone())
    if lacking := [name for name, own in rows.items() if len(own) < len(patients)]:
        raise InputError(
            f"{named('score', parts.score)} gave {lacking[0]} for only some examples. Give NaN for the rest."
        )
    return patients, {name: pad_sequence(own, True, torch.nan) for name, own in rows.items()}


def _row(parts: Sequence[Any], place: int) -> Any:
    return mapped(lambda one: one[place : place + 1] if isinstance(one, Tensor) else one, tuple(parts))


def _values(batch: Batch, parts: Parts) -> dict[str, Tensor]:
    keywords = {"patients": [*batch.patients]} if asks_for(parts.score, "patients") else {}
    given = parts.score(batch.inputs, *batch.targets, **keywords)
    if keywords and isinstance(given, Mapping):
        _require_no_ids(" ".join(map(str, given)), batch.patients, parts)
    values = {}
    for name, value in given.items() if isinstance(given, Mapping) else [(parts.objective.name, given)]:
        if isinstance(value, Tensor):
            values[name] = value.as_subclass(Tensor)
        elif isinstance(plain(array := np.asarray(value)), Tensor):
            values[name] = torch.tensor(array)
        else:
            raise InputError(f"{named('score', parts.score)} gave {name} as {type(value).__name__}, and no number.")
    return values


def _require_no_ids(names: str, patients: Sequence[str], parts: Parts) -> None:
    """A short id may be there by chance, as 1 is in dice_1."""
    found = [patient for patient in {*patients} if patient in names]
    if len(found) > MOST_CLASSES or any(len(patient) >= _TELLING_LENGTH for patient in found):
        raise InputError(
            f"{named('score', parts.score)} names a metric after a patient, and metrics go to logs and MLflow. Give "
            "one metric with a value for each example. Those values stay in the sweep's storage."
        )
