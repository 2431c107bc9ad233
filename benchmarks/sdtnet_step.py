"""An SDTNet step, with both updates: the tuned path beside plain float32, on random data."""

import tempfile
from dataclasses import replace
from functools import partial
from inspect import unwrap
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import floor
from benchmarks.steps import Step, repeat
from benchmarks.timing import alternate, default_device, describe_device, new_parser, report_speedup, write_json
from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import CLASSES, KIND, VIEWS, Patient
from medsweep_datasets.scans.preprocessing import PAPER_SIZE
from medsweep_datasets.shards.writer import writing_shards
from medsweep_models.sdtnet import Config
from medsweep_models.sdtnet.trial import SegmentationTrial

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


def plain_trial(config: Config, folder: Path, device: torch.device) -> SegmentationTrial:
    return SegmentationTrial(replace(config, tuned=False, precision="float32"), Shards(folder), 0, device)


def eager_step(config: Config, folder: Path, device: torch.device) -> Step:
    """With TF32 as PyTorch allows it by default, which is faster than a sweep's float32."""
    return partial(unwrap(SegmentationTrial.step), plain_trial(config, folder, device))


def measure(
    folder: Path, tuned: SegmentationTrial, config: Config, steps: int, rounds: int, device: torch.device
) -> dict[str, Any]:
    work = floor.counted_step(plain_trial(config, folder, device), tuned.dtype)
    contenders = {"plain": eager_step(config, folder, device), "tuned": tuned.step}
    seconds = alternate({name: partial(repeat, step, steps) for name, step in contenders.items()}, rounds, device)
    setting = f"{describe_device(device)}; base width {config.base_width}; tuned in {tuned.dtype}"
    figures = report_speedup(setting, seconds, dict.fromkeys(contenders, steps))
    return figures | floor.report(work, figures["milliseconds"]["tuned"], device, tuned.dtype)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--width", type=int, help="the base width; by default the paper's 64 on a GPU, and 16 on a CPU")
    parser.add_argument("--transformer-width", type=int, default=Config.transformer_width)
    parser.add_argument("--size", type=int, default=PAPER_SIZE, help="a slice's side in pixels, a multiple of 16")
    parser.add_argument("--batch-size", type=int, default=Config.batch_size)
    parser.add_argument("--threads", type=int, default=1, help="a sweep runs one worker on each core")
    parser.add_argument("--steps", type=int, default=2, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    device = options.device
    width = options.width or (64 if device.type == "cuda" else 16)
    config = Config(base_width=width, transformer_width=options.transformer_width, batch_size=options.batch_size)

    with tempfile.TemporaryDirectory() as scratch:
        tuned = SegmentationTrial(config, random_shards(folder := Path(scratch, "shards"), options.size), 0, device)
        write_json(options.json, measure(folder, tuned, config, options.steps, options.rounds, device))


if __name__ == "__main__":
    main()
