"""Seeds for whatever a user's code draws from: Python, NumPy, PyTorch, and the generators that its objects hold."""

import copy
import logging
import random
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

CPU = torch.device("cpu")

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
_OPAQUE = (str, bytes, int, float, np.ndarray, torch.Tensor, ModuleType, logging.Logger, random.SystemRandom)
_MOST_ITEMS, _MOST_OBJECTS = 200, 50_000  # a larger container is taken for data


@contextmanager
def seeded(device: torch.device, *numbers: int) -> Iterator[None]:
    """Inside, the global generators follow from these numbers. They are then put back as they were."""
    seed, on_gpu, entropy = hash(numbers), device.type == "cuda", vars(np.random.bit_generator)
    before = random.getstate(), np.random.get_state(), torch.get_rng_state(), entropy["randbits"]
    of_the_gpu = torch.cuda.get_rng_state(device) if on_gpu else None
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    entropy["randbits"] = random.getrandbits  # what `np.random.default_rng()` seeds itself from
    if on_gpu:
        torch.cuda.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        torch.set_rng_state(before[2])
        entropy["randbits"] = before[3]
        if of_the_gpu is not None:
            torch.cuda.set_rng_state(of_the_gpu, device)


class HeldGenerators:
    """Those that an object can reach, such as a Dataset's `self.rng` or each of MONAI's transforms' own.

    Generators in one state get one seed, so that an image's and its mask's stay in step.
    """

    def __init__(self, holder: Any) -> None:
        self._generators = _generators_in(holder)
        draws = [_next_draw(generator) for generator in self._generators]
        self._groups = [draws.index(draw) for draw in draws]

    @contextmanager
    def seeded(self, *numbers: int) -> Iterator[None]:
        """With the global generators, and likewise put back."""
        before = [_state(generator) for generator in self._generators]
        for generator, group in zip(self._generators, self._groups, strict=True):
            _seed(generator, hash((*numbers, group)) % 2**32)
        try:
            with seeded(CPU, *numbers):
                yield
        finally:
            for generator, state in zip(self._generators, before, strict=True):
                _restore(generator, state)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        (generator.manual_seed if isinstance(generator, torch.Generator) else generator.seed)(seed)


def _next_draw(generator: Any) -> object:
    return (
        generator.get_state().tolist() if isinstance(generator, torch.Generator) else copy.deepcopy(generator).random()
    )


def _generators_in(holder: Any) -> list[Any]:
    seen, waiting = dict[int, Any](), deque([holder])
    while waiting and len(seen) < _MOST_OBJECTS:
        if id(value := waiting.popleft()) not in seen and not isinstance(value, _OPAQUE):
            seen[id(value)] = value
            waiting.extend(_parts_of(value))
    return [value for value in seen.values() if isinstance(value, _GENERATORS)]


def _parts_of(value: Any) -> Iterable[Any]:
    match value:
        case dict():
            return islice(value.values(), _MOST_ITEMS)
        case list() | tuple():
            return value[:_MOST_ITEMS]
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__self__, value.__func__
        case FunctionType():
            held = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
            is_a_librarys = "-packages" in value.__code__.co_filename
            return [*held, value.__defaults__, *(() if is_a_librarys else _globals_of(value))]
        case type():
            return [*vars(value).values(), *value.__bases__]
    own = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
    return [*own.values(), type(value)]


def _globals_of(function: FunctionType) -> list[Any]:
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
    return [function.__globals__.get(name) for code in codes for name in code.co_names]
