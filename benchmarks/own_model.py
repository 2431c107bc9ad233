"""A trial-step of the module in sweeps/own_model.py, on random data: unpacked, packed, and in a bare PyTorch loop."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import floor, shipped
from benchmarks.random_stays import random_shards
from benchmarks.steps import Step, filled_pack, repeat, train
from benchmarks.timing import alternate, default_device, describe_device, new_parser, report_speedup, spread, write_json
from medsweep_datasets import Shards
from medsweep_models import Pack

SCRIPT = shipped.script("own_model")


def bare_loop(width: int, folder: Path, device: torch.device) -> Step:
    """A step as one would write it with no medsweep."""
    config = SCRIPT.Config(width=width)
    windows, died = (torch.as_tensor(array, device=device) for array in SCRIPT.examples(Shards(folder), "train")[1:])
    network = SCRIPT.RiskNetwork(config, windows.shape[1:]).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), config.learning_rate, weight_decay=config.weight_decay)

    def step() -> None:
        rows = torch.randint(len(windows), (config.batch_size,), device=device)
        optimiser.zero_grad()
        SCRIPT.loss(network, config, windows[rows], died[rows]).backward()
        optimiser.step()

    return step


def measure(
    folder: Path, pack: Pack, width: int, slots: int, steps: int, rounds: int, device: torch.device
) -> dict[str, Any]:
    plain = SCRIPT.RECIPE.build(SCRIPT.Config(width=width), Shards(folder), 0, device)
    jobs = {
        "unpacked": partial(repeat, plain.step, steps),
        "packed": partial(train, pack, steps),
        "bare": partial(repeat, bare_loop(width, folder, device), steps),
    }
    seconds = alternate(jobs, rounds, device)
    bare = [1000 * time / steps for time in seconds.pop("bare")]
    setting = f"{describe_device(device)}; a pack of {slots} at width {width}"
    figures = report_speedup(setting, seconds, {"unpacked": steps, "packed": steps * slots})
    packed = figures["milliseconds"]["packed"]
    ratios = [slow / fast for slow, fast in zip(bare, packed, strict=True)]
    print(f"a bare loop: {spread(bare, 3)} ms a step, {spread(ratios, 2)} times the pack's")
    least = floor.report(floor.counted_step(plain, pack.dtype), packed, device, pack.dtype)
    return {**figures, "bare_milliseconds": bare, **least}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--pack", type=int, help="trials; by default, what a sweep would choose")
    parser.add_argument("--width", type=int, default=SCRIPT.Config.width)
    parser.add_argument("--steps", type=int, default=200, help="in each round")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(1)  # a sweep runs one worker on each core
    device, width = options.device, options.width
    slots = options.pack or SCRIPT.RECIPE.packing.size(device)

    with tempfile.TemporaryDirectory() as scratch:
        data = random_shards(folder := Path(scratch, "shards"))
        pack = filled_pack(SCRIPT.RECIPE, [SCRIPT.Config(width=width)] * slots, data, device)
        write_json(options.json, measure(folder, pack, width, slots, options.steps, options.rounds, device))


if __name__ == "__main__":
    main()
