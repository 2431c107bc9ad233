"""Noise in the shape of HiRID's shards."""

from pathlib import Path

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import EVENTS, NON_EVENTS
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import Split
from medsweep_datasets.shards.writer import writing_shards

STAYS: dict[Split, int] = {"train": 500, "validation": 40}
STEPS, VARIABLES, STATIC, WINDOW = 400, 18, 3, 25
_SIGNAL = 0.1  # of the outcome. With none, a probe ignores its latents, and any two models score alike.


def random_shards(out: Path) -> Shards:
    """Written directly, so that the benchmark needs none of the readers' libraries."""
    rng, counts = np.random.default_rng(0), {}
    grid = {"variables": [{"name": f"v{number}", "unit": ""} for number in range(VARIABLES)], "step_minutes": 5}
    settings = {"grid": grid, "window": WINDOW, "series": 4 * WINDOW, "probe_hours": 4, "concepts": {}}
    settings |= {"is_simulated": True, "outcome": {"name": "death"}}
    static = [{"name": f"s{number}", "categories": [], "mean": 0, "std": 1} for number in range(STATIC)]
    with writing_shards(out) as writer:
        for split, stays in STAYS.items():
            values = rng.standard_normal((stays * STEPS, VARIABLES), np.float32)
            labels = np.arange(stays, dtype=np.float32) % 2
            values += _SIGNAL * labels.repeat(STEPS)[:, None]
            shard = {
                "values": values,
                "observed": rng.random(values.shape) < 0.8,
                "lengths": np.full(stays, STEPS),
                "static": rng.standard_normal((stays, STATIC), np.float32),
                "labels": labels,
            }
            writer.add(split, shard)
            counts[split] = {"stays": stays, "steps": len(values), "longest stay": STEPS}
            counts[split] |= dict.fromkeys((EVENTS, NON_EVENTS), stays // 2)
        writer.finish(
            name="random",
            kind=KIND,
            settings={**settings, "static": static},
            scaling={"mean": [0.0] * VARIABLES, "std": [1.0] * VARIABLES},
            counts=counts,
            dropped={},
            splits={split: [f"{split}-{stay}" for stay in range(stays)] for split, stays in STAYS.items()},
        )
    return Shards(out)
