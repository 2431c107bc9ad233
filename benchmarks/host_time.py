"""The host's time to admit, seat and save a DGP-VAE trial, through a worker's own loop and a sweep's storage.

A GPU idles for that long. The pack is laid out as on a GPU, on any device. Its steps and scores are left out.
"The rest" is mostly encoding a checkpoint. "Bare write" is the storage's floor, and no part of the sum.
"""

import cProfile
import os
import pstats
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.random_stays import random_shards
from benchmarks.timing import default_device, describe_device, new_parser, spread, write_json
from medsweep.storage.disk import DiskFolder
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import TrialSpec
from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models import Score
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.dgpvae.packed.pack import PACKING, StackedPack
from medsweep_models.protocols.pack import Losses
from medsweep_models.protocols.trial import State

_SECONDS = defaultdict[str, float](float)


@contextmanager
def timed(part: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    _SECONDS[part] += time.perf_counter() - start


class TimedFolder(DiskFolder):
    def write(self, name: str, content: bytes) -> None:
        with timed("store"):
            super().write(name, content)


class IdlePack(StackedPack):
    """It trains only in the worker's first comparison with the plain trial."""

    def __init__(self, config: Config, data: Shards, device: torch.device, may_compile: bool) -> None:
        super().__init__(config, data, device, False)
        self._graphed = may_compile

    def add(self, key: str, config: Config, seed: int, state: State | None) -> None:
        with timed("initialise"):
            super().add(key, config, seed, state)

    def state(self, key: str) -> State:
        with timed("read back"):
            return super().state(key)

    def train(self, steps: int) -> dict[str, Losses]:
        if not self._graphed:
            return super().train(steps)
        with timed("seat"):
            slots = self._seat_members()
        return {key: dict.fromkeys(self._stack.terms, torch.zeros(steps)) for key in slots}

    def score(self, keys: Sequence[str], split: Split) -> list[Score]:
        return [Score({"auroc": 0.5})] * len(keys)


def trial_spec(number: int) -> TrialSpec:
    """From the space of `scripts/paper_size.py`."""
    random = np.random.default_rng(number)
    latents = int(random.choice([4, 8, 16, 32]))
    config = {"latent_dim": latents, "length_scales": (40 ** random.random(latents)).tolist(), "beta": random.random()}
    return TrialSpec(f"t{number:04}", {**config, "precision": "float32"}, number, 0, [1, 2], 1)


def bare_write_seconds(folder: Path, size: int, count: int) -> float:
    """The disk's floor: so many new files of that size, each flushed."""
    content, start = os.urandom(size), time.perf_counter()
    folder.mkdir()
    for number in range(count):
        with (folder / str(number)).open("wb", buffering=0) as file:
            file.write(content)
            os.fsync(file.fileno())
    return time.perf_counter() - start


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--pack", type=int, default=128, help="trials, which are all replaced in each round")
    parser.add_argument("--rounds", type=int, default=5, help="after one that warms up")
    parser.add_argument("--folder", type=Path, help="where to store checkpoints; by default, the temporary folder")
    parser.add_argument("--profile", action="store_true", help="also show the slowest functions, which slows them")
    options = parser.parse_args()
    torch.set_num_threads(1)
    recipe = replace(RECIPE, check=None, packing=replace(PACKING, build=IdlePack, group=lambda config, device: 0))
    milliseconds: dict[str, list[float]] = {}
    profile, held = cProfile.Profile(), list[str]()

    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        data, sweep = random_shards(Path(scratch, "shards")), TimedFolder(f"{scratch}/sweep")
        loop = TrainingLoop(recipe, data, "auroc", sweep, options.device, memory=2**60)
        for number in range(options.rounds + 1):
            _SECONDS.clear()
            specs = [trial_spec(number * options.pack + slot) for slot in range(options.pack)]
            with profile if options.profile and number else nullcontext(), timed("in all"):
                result = loop.advance(specs, held)
            whole = _SECONDS.pop("in all")
            _SECONDS.update({"the rest": whole - sum(_SECONDS.values()), "in all": whole})
            held, sizes = list(result.steps), sweep.sizes("checkpoints")
            assert len(held) == len(sizes) == options.pack, result.reports[0].error
            size = sum(sizes.values()) // len(sizes)
            _SECONDS["bare write"] = bare_write_seconds(Path(scratch, "sweep/checkpoints/bare"), size, len(sizes))
            sweep.delete("checkpoints")
            for part, seconds in _SECONDS.items() if number else ():
                milliseconds.setdefault(part, []).append(1000 * seconds / options.pack)

    print(f"{describe_device(options.device)}; a pack of {options.pack}; checkpoints of {size / 1e6:.2f} MB")
    for part, times in milliseconds.items():
        print(f"{part:12}{spread(times, 2)} ms a trial")
    if options.profile:
        pstats.Stats(profile).sort_stats("cumulative").print_stats(45)
    write_json(options.json, {"milliseconds": milliseconds, "checkpoint_bytes": size})


if __name__ == "__main__":
    main()
