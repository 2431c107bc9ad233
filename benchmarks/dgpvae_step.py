"""A DGP-VAE trial-step at the paper's HiRID size, on random data.

The pack stands beside the readable module, beside several processes of that on the same device, and beside its floor.
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks import floor
from benchmarks.random_stays import VARIABLES, WINDOW, random_shards
from benchmarks.steps import Step, filled_pack, repeat, sharing, train
from benchmarks.timing import alternate, default_device, describe_device, new_parser, report_speedup, write_json
from medsweep_datasets import Shards
from medsweep_models import Pack
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.dgpvae.packed.pack import PACKING

_PROCESSES = {"cpu": [1, 2], "cuda": [1, 2, 4, 8, 16]}
_SHARED_SECONDS = 3.0


def eager_step(config: Config, folder: Path, device: torch.device) -> Step:
    return RECIPE.build(config, Shards(folder), 0, device).step


def measure(
    eager: Step, pack: Pack, config: Config, slots: int, steps: int, rounds: int, device: torch.device
) -> dict[str, Any]:
    jobs = {"readable": partial(repeat, eager, steps), "pack": partial(train, pack, steps)}
    seconds = alternate(jobs, rounds, device)
    setting = f"{describe_device(device)}; a pack of {slots} in {pack.dtype}"
    figures = report_speedup(setting, seconds, {"readable": steps, "pack": steps * slots})
    work = floor.trial_step(config, VARIABLES, WINDOW, pack.dtype)
    return figures | floor.report(work, figures["milliseconds"]["pack"], device, pack.dtype)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--pack", type=int, help="slots; by default, what a sweep would choose")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--processes", type=int, nargs="*", help="the numbers of eager processes to try on a device")
    parser.add_argument("--steps", type=int, default=20, help="in each round")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(1)  # a sweep runs one worker on each core
    config, device = Config(precision=options.precision), options.device
    slots = options.pack or PACKING.size(device)
    counts = _PROCESSES[device.type] if options.processes is None else options.processes
    devices = 1 if device.type == "cuda" else os.cpu_count() or 1

    with tempfile.TemporaryDirectory() as scratch:
        data = random_shards(folder := Path(scratch, "shards"))
        eager = partial(eager_step, config, folder, device)
        with sharing(device, devices * max(counts, default=1), _SHARED_SECONDS) as milliseconds:
            shared = {count: devices * milliseconds(eager, devices * count) for count in counts}
        pack = filled_pack(RECIPE, [config] * slots, data, device)
        figures = measure(eager(), pack, config, slots, options.steps, options.rounds, device)

    ours = median(figures["milliseconds"]["pack"])
    for count, theirs in shared.items():
        print(f"{count} eager on each device: {theirs:.3f} ms a trial-step, {theirs / ours:.2f}× the pack's")
    write_json(options.json, {**figures, "shared_milliseconds": shared})


if __name__ == "__main__":
    main()
