"""An image set to shards: each split's factor sequences, and one copy of every image that they show."""

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.images.frames import KIND
from medsweep_datasets.images.sequences import SEED, STEPS, draw_sequences
from medsweep_datasets.images.source import ImageSource
from medsweep_datasets.reader import Progress
from medsweep_datasets.shards.manifest import SPLITS, Manifest
from medsweep_datasets.shards.writer import writing_shards

MAX_SERIES = 100_000

_TRAINED_PER_HELD_OUT = 20
_FEWEST_HELD_OUT = 10
_IMAGES_AT_ONCE = 15_000


def prepare(
    source: ImageSource,
    raw: Path,
    out: Path,
    progress: Progress = lambda what, count: None,
    series: int | None = None,
) -> Manifest:
    """`series` is for training. The validation and test splits each get a twentieth as many."""
    series = series or source.series
    if series > MAX_SERIES:
        raise InputError(f"--series must be at most {MAX_SERIES:,}.")
    held_out = max(_FEWEST_HELD_OUT, math.ceil(series / _TRAINED_PER_HELD_OUT))
    members = dict(zip(SPLITS, np.split(np.arange(series + 2 * held_out), [series, series + held_out]), strict=True))
    with writing_shards(out) as writer, source.open(raw) as grid:
        scored = {n: f for n, f in enumerate(source.factors) if f.length_scale is not None and grid.sizes[n] > 1}
        if len(scored) < 2:
            raise InputError(f"Two or more factors must vary over the images under {raw}, not {len(scored)}.")
        factors = draw_sequences(source, grid.sizes, series + 2 * held_out)
        numbers = np.ravel_multi_index(tuple(np.moveaxis(factors, -1, 0)), grid.sizes)
        shown = {split: np.unique(numbers[members[split]]) for split in SPLITS}
        for split, own in members.items():
            frames = shown[split].searchsorted(numbers[own]).astype(np.int32)
            writer.add(split, {"factors": factors[own][..., list(scored)], "frames": frames})

        needed = np.unique(numbers)
        for block in np.split(needed, np.flatnonzero(np.diff(needed // _IMAGES_AT_ONCE)) + 1):
            images = grid.pick(block)
            stored = np.packbits(images, axis=2) if source.is_binary else images
            for split in SPLITS:
                if (wanted := np.isin(block, shown[split])).any():
                    writer.add(split, {"images": stored[wanted]})
            progress("images read", int(needed.searchsorted(block[-1])) + 1)

        return writer.finish(
            name=source.name,
            kind=KIND,
            settings={
                "source": source.name,
                "credit": source.credit,
                "unit": "series",
                "colours": images.shape[-1],
                "is_binary": source.is_binary,
                "steps": STEPS,
                "factors": [{**asdict(factor), "values": grid.sizes[number]} for number, factor in scored.items()],
                "sequence_seed": SEED,
            },
            scaling={},
            counts={split: {"series": len(own), "images": len(shown[split])} for split, own in members.items()},
            dropped={},
            splits={split: own.astype(str).tolist() for split, own in members.items()},
        )
