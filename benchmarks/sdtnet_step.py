"""An SDTNet step, with both updates: the tuned path beside plain float32, on random data."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import alternate, default_device, describe_device, new_parser, report_speedup, write_json
from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import CLASSES, KIND, VIEWS, Patient
from medsweep_datasets.scans.preprocessing import PAPER_SIZE
from medsweep_datasets.shards.writer import writing_shards
from medsweep_models import Trial
from medsweep_models.sdtnet import RECIPE, Config

FRAMES, SLICES = 10, 8


def random_shards(out: Path, size: int = PAPER_SIZE) -> Shards:
    """Written directly, so that the benchmark needs none of the readers' libraries."""
    rng, unused, view = np.random.default_rng(0), np.zeros(1), replace(VIEWS["paper"], size=size, field=size)
    frames = rng.standard_normal((FRAMES, SLICES, view.field, view.field)).astype(np.float16)
    masks = rng.integers(4, size=(2, SLICES, view.field, view.field), dtype=np.uint8)
    with writing_shards(out) as writer:
        patient = Patient(frames, np.array([0, 4]), masks, unused, unused, spacing=np.ones(3), group=np.array([0]))
        writer.add("train", vars(patient))
        counts = {"train": {"patients": 1, "all slices": FRAMES * SLICES}}
        settings = {"view": view.stored(), "classes": list(CLASSES.values())}
        writer.finish(
            name="random", kind=KIND, settings=settings, scaling={}, counts=counts, dropped={}, splits={"train": ["0"]}
        )
    return Shards(out)


def train(trial: Trial, steps: int) -> None:
    for _ in range(steps):
        trial.step()


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--width", type=int, help="the base width; by default the paper's 64 on a GPU, and 16 on a CPU")
    parser.add_argument("--threads", type=int, default=1, help="a sweep runs one worker on each core")
    parser.add_argument("--steps", type=int, default=2, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    device = options.device
    tuned = Config(base_width=options.width or (64 if device.type == "cuda" else 16))
    configs = {"plain": replace(tuned, tuned=False, precision="float32"), "tuned": tuned}

    with tempfile.TemporaryDirectory() as scratch:
        data = random_shards(Path(scratch, "shards"))
        trials = {name: RECIPE.build(config, data, 0, device) for name, config in configs.items()}
        jobs = {name: partial(train, trial, options.steps) for name, trial in trials.items()}
        seconds = alternate(jobs, options.rounds, device)

    setting = f"{describe_device(device)}; base width {tuned.base_width}; tuned in {vars(trials['tuned'])['dtype']}"
    write_json(options.json, report_speedup(setting, seconds, dict.fromkeys(jobs, options.steps)))


if __name__ == "__main__":
    main()
