"""Reading prepared image shards."""

from dataclasses import dataclass

import numpy as np

from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Split

KIND = "image-series"
SIDE = 64


@dataclass(frozen=True)
class Sequences:
    factors: np.ndarray  # (series, steps, F)
    frames: np.ndarray  # (series, steps): the image at each step
    images: np.ndarray  # uint8 (n, 64, 64, colours). A binary set's rows are packed into bits: (n, 64, 8, 1).


def load_sequences(data: Shards, split: Split) -> Sequences:
    settings, shards = data.manifest.settings, data.read(split)
    first, end = next(shards), 0
    # Filled in place: joining the shards would hold the split twice.
    width = SIDE // 8 if settings["is_binary"] else SIDE
    images = np.empty((data.manifest.counts[split]["images"], SIDE, width, settings["colours"]), np.uint8)
    for shard in shards:
        start, end = end, end + len(shard["images"])
        images[start:end] = shard["images"]
    return Sequences(first["factors"], first["frames"], images)
