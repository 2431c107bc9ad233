"""The scripts in `sweeps/`, read on a machine that may lack Ray and the platform's other libraries."""

import math
import runpy
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any

Draw = Callable[[Random], Any]


def _loguniform(low: float, high: float) -> Draw:
    return lambda random: math.exp(random.uniform(math.log(low), math.log(high)))


_STAND_INS: dict[str, Any] = {
    "ray": SimpleNamespace(
        tune=SimpleNamespace(
            choice=lambda values: lambda random: random.choice(values),
            uniform=lambda low, high: lambda random: random.uniform(low, high),
            loguniform=_loguniform,
        )
    ),
    "medsweep": SimpleNamespace(
        Sweep=SimpleNamespace,
        Budget=SimpleNamespace,
        When=lambda draw, **condition: draw,
        PerChannel=lambda draw, count: lambda random: (draw(random), draw(random)),
    ),
}


@cache
def script(name: str) -> SimpleNamespace:
    """Its globals. Each range of `sweep.space` is a `Draw`."""
    real = {module: sys.modules[module] for module in _STAND_INS if module in sys.modules}
    sys.modules.update(_STAND_INS)
    try:
        return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "sweeps" / f"{name}.py")))
    finally:
        for module in _STAND_INS:
            del sys.modules[module]
        sys.modules.update(real)


def drawn_config(name: str, seed: int, **fixed: Any) -> Any:
    """A random configuration from a script's space."""
    sweep, random = script(name).sweep, Random(seed)
    settings = {field: value(random) if callable(value) else value for field, value in sweep.space.items()}
    return sweep.recipe.config(**settings | fixed)
