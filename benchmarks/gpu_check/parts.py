"""What each part does in its own process. Profiles come last, since a profiler slows all later launches."""

import faulthandler
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch

from benchmarks import dgpvae_step, own_model, random_stays, sdtnet_step
from benchmarks.gpu_check.checks import check_pack, check_sdtnet
from benchmarks.gpu_check.isolation import Figures, Record
from benchmarks.gpu_check.profiling import profiled
from benchmarks.shipped import drawn_config
from benchmarks.steps import Step, filled_pack, repeat, sharing, train
from benchmarks.timing import describe_device
from medsweep_datasets import Shards
from medsweep_datasets.scans.preprocessing import PAPER_SIZE
from medsweep_models import Recipe, dgpvae, sdtnet
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.training.precision import Precision, without_tf32

_OWN_WIDTH = own_model.SCRIPT.Config.width
_SHIPPED_SLOTS = 8
_FALLBACK = "Training without"  # how its warning starts
# The warm-up ends, and the ramp moves, within the few steps that are checked.
_SOON = {"cycle_steps": 1000, "warmup_cycles": 0.001, "ramp_cycles": 0.008}


@dataclass(frozen=True)
class Size:
    slots: int | None  # None takes what a sweep would
    steps: int  # in a round of a pack
    rounds: int
    processes: tuple[int, ...]  # that share the device. The most come first, so that all start at once.
    shared_seconds: float
    dgpvae: dict[str, Any]
    sdtnet: dict[str, Any]
    pixels: int


FULL = Size(None, 100, 5, (16, 8, 4), 2, {}, {}, PAPER_SIZE)
REHEARSAL = Size(2, 2, 2, (2,), 0.2, {"batch_size": 16}, {"base_width": 4, "transformer_width": 2}, 32)


class Part:
    def __init__(self, device: torch.device, size: Size, scratch: Path) -> None:
        self.device, self.size, self.record = device, size, Record(scratch)
        self.stays, self.scans = scratch / "stays", scratch / "scans"
        self.figures, self.stage = self.record.figures, self.record.stage

    def run(self, name: str) -> None:
        parts: dict[str, Callable[[], None]] = {
            "dgpvae-bfloat16": partial(self._dgpvae, "bfloat16"),
            "dgpvae-float32": partial(self._dgpvae, "float32"),
            "own-model": self._own_model,
            "shared": self._shared,
            "sdtnet": self._sdtnet,
        }
        with self.stage("setting up"), warnings.catch_warnings():
            warnings.filterwarnings("always", _FALLBACK)
            warnings.showwarning = self._note_warning
            names = filter(find_spec, ("torch", "triton"))
            libraries = ", ".join(f"{library} {import_module(library).__version__}" for library in names)
            self.figures["machine"] = f"{describe_device(self.device)}, {libraries}"
            parts[name]()

    def _note_warning(self, message: Warning | str, *place: Any, **more: Any) -> None:
        print(f"Warning: {message}")
        if str(message).startswith(_FALLBACK):
            self.figures["errors"].append(" ".join(str(message).split())[:500])

    def _dgpvae(self, precision: Precision) -> None:
        device, size, recipe, packing = self.device, self.size, dgpvae.RECIPE, dgpvae_step.PACKING
        data, config = random_stays.random_shards(self.stays), dgpvae.Config(precision=precision, **size.dgpvae)
        slots = size.slots or packing.size(device)
        pack: Any = filled_pack(recipe, [config] * slots, data, device)
        eager = dgpvae_step.eager_step(config, self.stays, device)
        self._check("the paper's configuration", check_pack(recipe, pack, [config] * slots, data, device))
        with self.stage("timing"):
            figures = dgpvae_step.measure(eager, pack, config, slots, size.steps, size.rounds, device)
            self._timed(figures, figures["milliseconds"]["readable"], slots, pack.step_path("0"))

        drawn = (drawn_config("dgpvae_hirid", seed, precision=precision, **size.dgpvae) for seed in count())
        group = packing.group(next(drawn), device)
        self._check_drawn(recipe, (config for config in drawn if packing.group(config, device) == group), data)
        self._profile(partial(train, pack), eager, min(size.steps, 10))

    def _own_model(self) -> None:
        device, size, recipe = self.device, self.size, own_model.SCRIPT.RECIPE
        data, configs = (
            random_stays.random_shards(self.stays),
            [recipe.config()] * (size.slots or recipe.packing.size(device)),
        )
        pack: Any = filled_pack(recipe, configs, data, device)
        self._check("the default configuration", check_pack(recipe, pack, configs, data, device))
        with self.stage("timing"):
            figures = own_model.measure(self.stays, pack, _OWN_WIDTH, len(configs), size.steps, size.rounds, device)
            self._timed(figures, figures["bare_milliseconds"], len(configs), pack.step_path("0"))
        self._check_drawn(recipe, (drawn_config("own_model", seed) for seed in count()), data)
        self._profile(partial(train, pack), own_model.bare_loop(_OWN_WIDTH, self.stays, device), min(size.steps, 10))

    def _sdtnet(self) -> None:
        device, size, config = self.device, self.size, sdtnet.Config(**self.size.sdtnet)
        data = sdtnet_step.random_shards(self.scans, size.pixels)

        def checks(tuned: SegmentationTrial) -> Iterator[Figures]:
            yield from check_sdtnet(tuned, SegmentationTrial(replace(tuned.config, tuned=False), data, 0, device))

        tuned = SegmentationTrial(config, data, 0, device)
        self._check("the paper's configuration", checks(tuned))
        with self.stage("timing"):
            figures = sdtnet_step.measure(self.scans, tuned, config, max(1, size.steps // 10), size.rounds, device)
            self._timed(figures, figures["milliseconds"]["plain"], 1, tuned.step_path)
        shipped = drawn_config("sdtnet_acdc", 0, **_SOON, **size.sdtnet)
        self._check("the shipped space", checks(SegmentationTrial(shipped, data, 0, device)))
        self._profile(partial(repeat, tuned.step), sdtnet_step.eager_step(config, self.scans, device), 1)

    def _shared(self) -> None:
        device, size = self.device, self.size
        random_stays.random_shards(self.stays)
        sdtnet_step.random_shards(self.scans, size.pixels)
        models = {
            "dgpvae": (
                partial(dgpvae_step.eager_step, dgpvae.Config(**size.dgpvae), self.stays, device),
                size.processes,
            ),
            "own-model": (partial(own_model.bare_loop, _OWN_WIDTH, self.stays, device), size.processes),
            # One all but fills a GPU.
            "sdtnet": (partial(sdtnet_step.eager_step, sdtnet.Config(**size.sdtnet), self.scans, device), (2,)),
        }
        with sharing(device, max(size.processes), size.shared_seconds) as milliseconds:
            for model, (new_step, counts) in models.items():
                for processes in counts:
                    with self.stage(f"{processes} processes of {model}"):
                        found = milliseconds(new_step, processes)
                        self.figures.setdefault(model, {})[processes] = found

    def _check_drawn(self, recipe: Recipe, drawn: Iterator[Any], data: Shards) -> None:
        def checks(configs: Sequence[Any]) -> Iterator[Figures]:
            yield from check_pack(recipe, filled_pack(recipe, configs, data, self.device), configs, data, self.device)

        self._check("the shipped space", checks(list(islice(drawn, self.size.slots or _SHIPPED_SLOTS))))

    def _check(self, subject: str, checks: Iterator[Figures]) -> None:
        with self.stage(f"checking {subject}"), without_tf32():
            start = time.perf_counter()
            for check in checks:
                print(f"{'ok' if check['passed'] else 'FAILED':7}{check['name']}: {check['found']}")
                self.figures["checks"].append({"subject": subject, **check})
            self.figures.setdefault("seconds_to_compile_and_check", {})[subject] = time.perf_counter() - start

    def _timed(self, figures: Figures, eager: list[float], trials: int, path: str) -> None:
        _, fast = figures["milliseconds"].values()
        timing = {"eager": eager, "fast": fast, "floor": figures["floor_milliseconds"]}
        self.figures |= {"path": path, "trials": trials, "milliseconds": timing}
        if self.device.type == "cuda":
            self.figures["peak_gibibytes"] = torch.cuda.max_memory_reserved() / 2**30

    def _profile(self, fast: Callable[[int], object], eager: Step, steps: int) -> None:
        contenders: dict[str, Callable[[int], object]] = {"fast": fast, "eager": partial(repeat, eager)}
        for name, contender in contenders.items():
            with self.stage(f"profiling the {name} step"):
                self.figures[f"{name}_profile"] = profiled(contender, steps, self.device)


if __name__ == "__main__":
    faulthandler.enable()
    torch.set_num_threads(1)  # as in a worker
    name, device, scratch = sys.argv[1:]
    Part(torch.device(device), FULL if device == "cuda" else REHEARSAL, Path(scratch)).run(name)
