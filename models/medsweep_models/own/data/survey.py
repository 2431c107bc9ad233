"""What identifies data that a user's `examples` reads by itself: each split's patients, and a hash of examples."""

import hashlib
import random
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_datasets.shards.own_data import OwnData
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.data.batches import Batch
from medsweep_models.own.data.examples import Examples, read_examples
from medsweep_models.own.data.lazy import LazyExamples
from medsweep_models.own.inputs import leaves
from medsweep_models.own.parts import named
from medsweep_models.own.seeding import CPU
from medsweep_models.source.values import tensor_hash

# Of a split whose ids are given beside its Dataset, the fewest examples are read, and more up to either bound.
FEWEST_SAMPLED, MOST_SAMPLED, MOST_SAMPLED_BYTES = 32, 2000, 2**26

_READ_TWICE = 4


def survey(examples: Callable[..., Any], config: Any) -> Shards:
    """Of the test split, only the ids count."""
    patients, content, unread = {}, hashlib.sha256(), 0
    for split in SPLITS:
        found = read_examples(None, examples, split, CPU, config)
        patients[split], digests = _outline(found, named("examples", examples), is_sealed=split == "test")
        unread += len(patients[split]) - len(digests) if split != "test" and isinstance(found, LazyExamples) else 0
        for part in (*patients[split], *digests) if split != "test" else ():
            content.update(f"{part}\0".encode())
    return OwnData(patients, content.hexdigest(), unread)


def _outline(found: Examples, source: str, is_sealed: bool) -> tuple[Sequence[str], list[str]]:
    """Each example's patient, and hashes of as many examples as are read anyway, or else of a sample."""
    if isinstance(found, ArrayExamples):
        return found.patients, [] if is_sealed else [_digest([found.rows(slice(None))])]
    rows, patients, digests = found.rows, [], []
    if found.patients is not None:
        patients = [found.patients[row] for row in rows]
        rows = [] if is_sealed else random.Random(0).sample(rows, min(len(rows), _sampled(found.first)))
    for batches in found.one_by_one(rows) if rows else ():
        patients += batches[0].patients[:1] if found.patients is None else ()
        digests += [] if is_sealed else [_digest(batches)]
    if digests and [*map(_digest, found.one_by_one(rows[:_READ_TWICE]))] != digests[:_READ_TWICE]:
        raise InputError(
            f"An example of {source} differs between two reads with the same seeds, so no trial could be repeated or "
            "resumed. Draw its random numbers from `random`, NumPy or torch, and do not seed them from the clock."
        )
    return patients, digests


def _sampled(example: Batch) -> int:
    size = sum(one.nbytes for one in leaves(example[1:]) if isinstance(one, Tensor))
    return max(FEWEST_SAMPLED, min(MOST_SAMPLED, MOST_SAMPLED_BYTES // max(1, size)))


def _digest(batches: Sequence[Batch]) -> str:
    tensors = (one for one in leaves([batch[1:] for batch in batches]) if isinstance(one, Tensor))
    return "".join(f"{one.dtype}{one.shape}{tensor_hash(one)}" for one in tensors)
