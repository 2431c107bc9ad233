"""A trial-step of the module in sweeps/own_model.py, on random data: unpacked, packed, and in a bare PyTorch loop."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.random_stays import random_shards
from benchmarks.timing import alternate, default_device, describe_device, new_parser, report_speedup, spread, write_json
from medsweep_datasets import Shards
from sweeps.own_model import RECIPE, Config, RiskNetwork, examples, loss


def bare_loop(config: Config, data: Shards, device: torch.device) -> Callable[[], None]:
    """A step as one would write it with no medsweep."""
    windows, died = (torch.as_tensor(array, device=device) for array in examples(data, "train")[1:])
    network = RiskNetwork(config, windows.shape[1:]).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), config.learning_rate, weight_decay=config.weight_decay)

    def step() -> None:
        rows = torch.randint(len(windows), (config.batch_size,), device=device)
        optimiser.zero_grad()
        loss(network, config, windows[rows], died[rows]).backward()
        optimiser.step()

    return step


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--pack", type=int, help="trials; by default, what a sweep would choose")
    parser.add_argument("--width", type=int, default=Config.width)
    parser.add_argument("--steps", type=int, default=200, help="in each round")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(1)  # a sweep runs one worker on each core
    config, device, steps = Config(width=options.width), options.device, options.steps
    assert RECIPE.packing
    slots = options.pack or RECIPE.packing.size(device)

    with tempfile.TemporaryDirectory() as scratch:
        data = random_shards(Path(scratch, "shards"))
        plain, pack = RECIPE.build(config, data, 0, device), RECIPE.packing.build(config, data, device, True)
        bare = bare_loop(config, data, device)
        for slot in range(slots):
            pack.add(str(slot), config, slot, None)
        jobs = {
            "unpacked": lambda: [plain.step() for _ in range(steps)],
            "packed": lambda: pack.train(steps),
            "bare": lambda: [bare() for _ in range(steps)],
        }
        seconds = alternate(jobs, options.rounds, device)

    bare_milliseconds = [1000 * time / steps for time in seconds.pop("bare")]
    setting = f"{describe_device(device)}; a pack of {slots} at width {config.width}"
    figures = report_speedup(setting, seconds, {"unpacked": steps, "packed": steps * slots})
    ratios = [slow / fast for slow, fast in zip(bare_milliseconds, figures["milliseconds"]["packed"], strict=True)]
    print(f"a bare loop: {spread(bare_milliseconds, 3)} ms a step, {spread(ratios, 2)} times the pack's")
    write_json(options.json, {**figures, "bare_milliseconds": bare_milliseconds})


if __name__ == "__main__":
    main()
