"""A module_recipe on a Dataset of files, on random data: its step beside a bare PyTorch loop's, and a whole sweep's
peak memory as the Dataset grows tenfold."""

import tempfile
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks import steps
from benchmarks.commands import new_home, run_module
from benchmarks.scripts import own_files
from benchmarks.timing import alternate, default_device, describe_device, new_parser, spread, write_json


def write_files(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    for split, share in (("train", 0.8), ("validation", 0.1), ("test", 0.1)):
        (folder / split).mkdir(parents=True)
        for number in range(max(1, round(share * count))):
            np.save(folder / split / f"{split}{number}.npy", random.random(own_files.SHAPE, np.float32))
    return folder


def bare_loop(config: own_files.Config, device: torch.device) -> steps.Step:
    """A step as one would write it with no medsweep."""
    loader = DataLoader(own_files.Scans(Path(config.folder, "train")), config.batch_size, shuffle=True, drop_last=True)
    network, batches = own_files.network(config, own_files.SHAPE).to(device), chain.from_iterable(repeat(loader))
    optimiser, scheduler = own_files.optimiser(network, config, 10**6)

    def step() -> None:
        _, image, mask = next(batches)
        optimiser.zero_grad()
        own_files.loss(network, config, image.to(device), mask.to(device)).backward()
        optimiser.step()
        scheduler.step()

    return step


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--examples", type=int, nargs="+", default=[2_000, 20_000], help="of 64 kB each")
    parser.add_argument("--steps", type=int, default=50, help="in each round, and in the sweep")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(1)  # a sweep runs one worker on each core
    with tempfile.TemporaryDirectory() as scratch:
        folders = {count: write_files(Path(scratch, str(count)), count) for count in options.examples}
        config, recipe = own_files.Config(str(folders[options.examples[0]])), own_files.RECIPE.given(steps=10**6)
        assert recipe.survey
        trial = recipe.build(config, recipe.survey(config), 0, options.device)
        jobs = {"bare": bare_loop(config, options.device), "ours": trial.step}
        repeated = {name: partial(steps.repeat, step, options.steps) for name, step in jobs.items()}
        seconds = alternate(repeated, options.rounds, options.device)
        milliseconds = {name: [1000 * time / options.steps for time in times] for name, times in seconds.items()}
        ratios = [ours / bare for bare, ours in zip(*milliseconds.values(), strict=True)]
        print(describe_device(options.device))
        for name, times in milliseconds.items():
            print(f"{name}: {spread(times, 2)} ms a step")
        print(f"ours takes {spread(ratios, 3)} times the bare loop's")
        peaks = {}
        for count, folder in folders.items():
            with new_home():
                flags = f"--set=folder={folder}", f"--steps={options.steps}", f"--device={options.device.type}"
                peaks[count] = run_module(own_files.__name__, *flags, "--in-process", watch_memory=True).peak_gibibytes
            print(f"a sweep on {count:,} examples: a peak of {peaks[count]:.2f} GiB")
    write_json(options.json, {"milliseconds": milliseconds, "times the bare loop": ratios, "peak_gibibytes": peaks})


if __name__ == "__main__":
    main()
