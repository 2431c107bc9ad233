"""What stands for shards in a sweep whose recipe reads its own files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import OWN_DATA, SPLITS, Manifest, Split


class OwnData(Shards):
    """A manifest of each split's patients, and of a hash of training and validation examples. It has no arrays."""

    def __init__(self, patients: Mapping[Split, Sequence[str]], content: str, unread: int = 0) -> None:
        self.unread = unread  # training and validation examples that the hash leaves out
        splits: dict[str, list[str]] = {split: sorted({*patients[split]}) for split in SPLITS}
        for first, second in combinations(SPLITS, 2):
            if shared := len({*splits[first]} & {*splits[second]}):
                raise InputError(
                    f"{shared:,} of the {len(splits[second]):,} patients of the {second} split are in the {first} "
                    "split too, which would flatter every score. Put all of a patient's examples in one split."
                )
        counts: dict[str, dict[str, int]] = {split: {"examples": len(patients[split])} for split in SPLITS}
        settings = {"source": OWN_DATA, "unit": "patients", "content": content}
        self.manifest, self._loaded = Manifest(OWN_DATA, OWN_DATA, settings, {}, counts, {}, splits, []), {}

    def is_reachable(self) -> bool:
        return True

    @contextmanager
    def held(self) -> Iterator[None]:
        yield

    def read(self, split: Split) -> Iterator[dict[str, np.ndarray]]:
        raise InputError("This sweep has no shards to read. Give Sweep a data set in place of None.")
