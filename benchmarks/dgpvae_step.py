"""A DGP-VAE trial-step at the paper's HiRID size: the pack beside the readable module, on random data."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import alternate, default_device, describe_device, new_parser, report_speedup
from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.writer import writing_shards
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.dgpvae.packed.pack import PACKING

STAYS, STEPS, VARIABLES, WINDOW = 500, 400, 18, 25


def random_shards(out: Path) -> Shards:
    """Written directly, so that the benchmark needs none of the readers' libraries."""
    values = np.random.default_rng(0).standard_normal((STAYS * STEPS, VARIABLES), np.float32)
    grid = {"variables": [{"name": f"v{number}", "unit": ""} for number in range(VARIABLES)], "step_minutes": 5}
    with writing_shards(out) as writer:
        stays = {"lengths": np.full(STAYS, STEPS), "died": np.zeros(STAYS, np.int8)}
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


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--pack", type=int, help="slots; by default, what a sweep would choose")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--threads", type=int, default=1, help="a sweep runs one worker on each core")
    parser.add_argument("--steps", type=int, default=20, help="in each round")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    config, device = Config(precision=options.precision), options.device
    slots = options.pack or PACKING.size(device)

    with tempfile.TemporaryDirectory() as scratch:
        data = random_shards(Path(scratch, "shards"))
        plain, pack = RECIPE.build(config, data, 0, device), PACKING.build(config, data, device, True)
        for slot in range(slots):
            pack.add(str(slot), config, slot, None)
        jobs = {
            "readable": lambda: [plain.step() for _ in range(options.steps)],
            "pack": lambda: pack.train(options.steps),
        }
        seconds = alternate(jobs, options.rounds, device)

    trial_steps = {"readable": options.steps, "pack": options.steps * slots}
    report_speedup(f"{describe_device(device)}; a pack of {slots} in {pack.dtype}", seconds, trial_steps, options.json)


if __name__ == "__main__":
    main()
