"""A fast path against the plain trial, from outside: losses, updates and scores, and the path that it says it took."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.utils import counters

from benchmarks.gpu_check.isolation import Figures
from medsweep_datasets import Shards
from medsweep_models import Recipe, Trial
from medsweep_models.protocols.inference import SCORE_TOLERANCE
from medsweep_models.protocols.pack import PLAIN_TRIAL, Losses
from medsweep_models.protocols.trial import State
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.sdtnet.updates import CHECKED_TERMS
from medsweep_models.sdtnet.updates import TOLERANCE as SDTNET_TOLERANCE
from medsweep_models.training.precision import PACK_TOLERANCE

STEPS = 3  # at a large learning rate, later ones part through rounding alone
_UPDATE_TOLERANCE = 5e-2  # in any precision, since Adam takes a whole step on a gradient that is mere rounding


def check_pack(
    recipe: Recipe, pack: Any, configs: Sequence[Any], data: Shards, device: torch.device
) -> Iterator[Figures]:
    """Of an untrained `filled_pack`: its first and last members, and then a newcomer, which a graph must notice."""
    tolerance, last = PACK_TOLERANCE[pack.dtype], len(configs) - 1

    def follow(key: str, config: Any, seed: int, losses: Losses, who: str) -> Iterator[Figures]:
        plain = recipe.build(config, data, seed, device)
        start = plain.state()
        yield _near(f"{who}'s losses", losses, _losses(plain), tolerance)
        yield _near(f"{who}'s updates", _moved(start, pack.state(key)), _moved(start, plain.state()), _UPDATE_TOLERANCE)

    losses = pack.train(STEPS)
    for seed, who in ((0, "the first member"), (last, "the last member")):
        yield from follow(str(seed), configs[seed], seed, losses[str(seed)], who)
    yield _path("the first path", {pack.step_path(key) for key in losses}, device)

    pack.remove("0")
    pack.add("0", configs[0], len(configs), None)
    losses = pack.train(STEPS)
    yield from follow("0", configs[0], len(configs), losses["0"], "a newcomer")
    yield _path("the path with a newcomer", {pack.step_path(key) for key in losses}, device)

    on_cpu = recipe.build(configs[last], data, last, torch.device("cpu"))  # where a registered model runs
    on_cpu.load({name: tensor.cpu() for name, tensor in pack.state(str(last)).items()})
    found, expected = pack.score([str(last)], "validation")[0].per_patient, on_cpu.score("validation").per_patient
    yield _near("scores beside a CPU's", found, expected, SCORE_TOLERANCE, least=1)


def check_sdtnet(tuned: SegmentationTrial, plain: SegmentationTrial) -> Iterator[Figures]:
    """Of two untrained trials. Between two stretches the tuned one loads a checkpoint, which a graph must notice."""
    tolerance = SDTNET_TOLERANCE[tuned.dtype]
    for _ in range(plain.config.warmup_steps):
        plain.step()
    for when in ("at first", "after loading"):
        tuned.load(start := plain.state())
        expected, found = _losses(plain), _losses(tuned)
        yield _near(f"losses {when}", found, {term: expected[term] for term in CHECKED_TERMS}, tolerance)
        yield _near(f"updates {when}", _moved(start, tuned.state()), _moved(start, plain.state()), _UPDATE_TOLERANCE)
    if tuned.device.type == "cuda":  # a CPU's tuned trial is the plain one in another layout
        yield _path("the path", {tuned.step_path}, tuned.device)
        graphs = counters["stats"]["unique_graphs"]  # `torch.compile` can give up in silence
        yield {"name": "compilation", "passed": graphs > 0, "found": f"{graphs} graphs so far"}


def _losses(trial: Trial) -> Losses:
    history = [trial.step() for _ in range(STEPS)]
    return {term: torch.tensor([float(terms[term]) for terms in history]) for term in history[0]}


def _moved(start: State, end: State) -> dict[str, Tensor]:
    """How far the trained weights have gone. Losses hardly show a missing update at a small rate."""
    places = [name.split("exp_avg.") for name in start if "exp_avg." in name]
    names = [name for own, weight in places for name in (own + weight, f"{own}weights.{weight}") if name in start]
    return {"distance": torch.cat([(end[name].cpu() - start[name].cpu()).flatten() for name in names]).double().norm()}


def _near(
    name: str, found: Mapping[str, Tensor], expected: Mapping[str, Tensor], tolerance: float, least: float = 1e-2
) -> Figures:
    """Each error is relative to the expected value, or to `least` where that is smaller."""
    errors = {}
    for term, values in expected.items():
        values = values.cpu().double()
        errors[term] = ((found[term].cpu().double() - values).abs() / values.abs().clamp(min=least)).max().item()
    worst = max(errors, key=lambda term: math.inf if math.isnan(errors[term]) else errors[term])
    found_text = f"{worst} is off by {errors[worst]:.2g}, where {tolerance:g} is allowed"
    return {"name": name, "passed": errors[worst] <= tolerance, "found": found_text}


def _path(name: str, paths: set[str], device: torch.device) -> Figures:
    is_fast = all("CUDA graph" in path if device.type == "cuda" else path != PLAIN_TRIAL for path in paths)
    return {"name": name, "passed": is_fast, "found": " and ".join(sorted(paths))}
