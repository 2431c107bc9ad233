"""Calls the user's `examples`, and checks what it gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import OWN_DATA, Split
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.data.batches import patient_id, plain
from medsweep_models.own.data.lazy import LazyExamples, strangers_error
from medsweep_models.own.icu.outcomes import at_horizon
from medsweep_models.own.inputs import leaves, mapped, shape_of
from medsweep_models.own.parts import asks_for, named
from medsweep_models.own.seeding import CPU, seeded

Examples = ArrayExamples | LazyExamples

_MOST_INPUTS = 4  # a longer tuple with an entry for each example is taken for the rows of one input


def load_examples(
    data: Shards, examples: Callable[..., Any], split: Split, device: torch.device, raw_units: bool, config: Any = None
) -> Examples:
    is_own, known = data.manifest.kind == OWN_DATA, frozenset(data.manifest.splits[split])
    found = read_examples(None if is_own else data, examples, split, device, config, known)
    if data.manifest.kind != KIND:
        return found
    if isinstance(found, LazyExamples) and raw_units and split != "train":
        batches = [batch.to(device) for batch in found.scoring(getattr(config, "batch_size", None))]
        if any(shape_of(batch[1:]) != shape_of(batches[0][1:]) for batch in batches):
            raise InputError(
                f"With raw_units, {named('examples', examples)} must give windows of one length, which the registered "
                "model then slides along a stay. The whole of a stay would also give its length away."
            )
        found = ArrayExamples.of_batches(split, batches)
    return at_horizon(data, found) if isinstance(found, ArrayExamples) else found


def read_examples(
    data: Shards | None,
    examples: Callable[..., Any],
    split: Split,
    device: torch.device,
    config: Any,
    known: frozenset[str] | None = None,
) -> Examples:
    source = named("examples", examples)
    with seeded(CPU, 0):  # a split that is drawn at random must be the same in every process
        given = examples(data, split, **{"config": config} if asks_for(examples, "config") else {})
    if _is_dataset(given):
        return _lazy(given, None, split, source, known)
    if not isinstance(given, tuple | list) or len(given) < 2:
        raise InputError(
            f"{source} must give a Dataset, a DataLoader or (patient_ids, inputs, *targets), and for the {split} split "
            f"it gave {'an empty' if isinstance(given, list) and not given else 'a'} {type(given).__name__}."
        )
    ids, *parts = given
    patients = [patient_id(one, source) for one in (ids.tolist() if hasattr(ids, "tolist") else ids)]
    if known is not None and not known.issuperset(patients):
        raise strangers_error(source, split)
    if len(parts) == 1 and _is_dataset(parts[0], of_examples=False):
        return _lazy(parts[0], patients, split, source, known)
    parts = [_columns(part, len(patients)) for part in parts]
    lengths = [len(patients), *(len(column.rows) for column in leaves(parts))]
    if len(set(lengths)) > 1 or not patients:
        raise InputError(
            f"{source} must give patients' ids, inputs and any targets, with one row of each for every example. "
            f"For the {split} split it gave {', '.join(map(str, lengths))} rows."
        )
    if any(column.is_ragged for column in leaves(parts)):
        rows = [mapped(lambda column, row=row: column.rows[row], parts) for row in range(len(patients))]  # type: ignore[misc]
        return LazyExamples(rows, patients, split, source, known)
    return ArrayExamples(split, patients, mapped(lambda column: column.tensor(source).to(device), parts))


class _Column:
    """One input or target, with a row for each example."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows.to_numpy() if hasattr(rows, "to_numpy") else rows
        is_listed = isinstance(self.rows, list | tuple) or getattr(self.rows, "dtype", None) == np.dtype(object)
        self.is_ragged = is_listed and len({np.shape(row) for row in self.rows}) > 1

    def tensor(self, source: str) -> Tensor:
        is_listed = isinstance(self.rows, list | tuple)
        if isinstance(tensor := plain(np.array(self.rows) if is_listed else self.rows), Tensor):
            return tensor
        raise InputError(f"{source} gave an input or a target that does not hold numbers alone.")


def _columns(part: Any, examples: int) -> Any:
    if isinstance(part, Mapping):
        return {name: _Column(one) for name, one in part.items()}
    if isinstance(part, tuple):
        fits = all(hasattr(one, "__len__") and np.ndim(one[:0]) and len(one) == examples for one in part[:2])
        if fits and (len(part) != examples or len(part) <= _MOST_INPUTS):
            return tuple(map(_Column, part))
    return _Column(part)


def _is_dataset(given: Any, of_examples: bool = True) -> bool:
    if isinstance(given, list):  # of (patient id, input, ...), and not of ids and arrays
        first = given[0] if given and of_examples else None
        return isinstance(first, tuple) and len(first) > 1 and not isinstance(first[1], str | int | np.generic)
    is_array = isinstance(given, tuple | str | Mapping) or hasattr(given, "__array__")
    return isinstance(given, DataLoader | IterableDataset) or (hasattr(given, "__getitem__") and not is_array)


def _lazy(
    given: Any, patients: Sequence[str] | None, split: Split, source: str, known: frozenset[str] | None
) -> LazyExamples:
    dataset: Any = given.dataset if isinstance(given, DataLoader) else given
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise InputError(
            f"{source} gave a Dataset with no length and index, from which a trial could not resume. "
            "Give it `__len__` and `__getitem__`."
        )
    if isinstance(given, DataLoader) and given.batch_sampler is None:
        raise InputError(f"{source} gave a DataLoader that makes no batches. Give it a batch_size or a batch_sampler.")
    if not len(dataset) or (patients is not None and len(patients) != len(dataset)):
        ids = "" if patients is None else f", and {len(patients):,} ids"
        raise InputError(f"For the {split} split, {source} gave a Dataset of {len(dataset):,} examples{ids}.")
    return LazyExamples(given, None if patients is None else [*patients], split, source, known)
