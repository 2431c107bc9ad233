"""Noise in the shape of HiRID's shards."""

from pathlib import Path

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.writer import writing_shards

STAYS, STEPS, VARIABLES, WINDOW = 500, 400, 18, 25


def random_shards(out: Path) -> Shards:
    """Written directly, so that the benchmark needs none of the readers' libraries."""
    values = np.random.default_rng(0).standard_normal((STAYS * STEPS, VARIABLES), np.float32)
    grid = {"variables": [{"name": f"v{number}", "unit": ""} for number in range(VARIABLES)], "step_minutes": 5}
    with writing_shards(out) as writer:
        stays = {"lengths": np.full(STAYS, STEPS), "labels": np.zeros(STAYS, np.float32)}
        writer.add("train", {"values": values, "observed": np.ones_like(values, bool), **stays})
        writer.finish(
            name="random",
            kind=KIND,
            settings={"grid": grid, "window": WINDOW},
            scaling={},
            counts={"train": {"steps": len(values)}},
            dropped={},
            splits={"train": [str(stay) for stay in range(STAYS)]},
        )
    return Shards(out)
