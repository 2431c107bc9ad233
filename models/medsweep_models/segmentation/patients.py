"""Cardiac shards and a user's own scans, read alike."""

from collections.abc import Iterator, Sequence

from medsweep_datasets import InputError, Shards
from medsweep_datasets.cardiac import patients as cardiac
from medsweep_datasets.scans import stacks
from medsweep_datasets.scans.stacks import Stack
from medsweep_datasets.shards.manifest import Split


def require_scans(data: Shards) -> None:
    if data.manifest.kind not in (cardiac.KIND, stacks.KIND):
        raise InputError(
            f"This model segments cardiac MRI or scans, and {data.manifest.name} holds {data.manifest.kind}."
        )


def has_heartbeats(data: Shards) -> bool:
    return data.manifest.kind == cardiac.KIND


def stacks_by_patient(data: Shards, split: Split) -> Iterator[Sequence[Stack]]:
    if has_heartbeats(data):
        return ([patient] for patient in cardiac.read_patients(data, split))
    return stacks.read_stacks(data, split)


def labelled_patients(data: Shards, fraction: float = 1) -> int:
    """They come first in the training split."""
    counts = data.manifest.counts["train"]
    return cardiac.labelled_count(counts.get("with masks", counts["patients"]), fraction)
