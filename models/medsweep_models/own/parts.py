import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from medsweep_models.protocols.recipe import Objective

NewOptimiser = Callable[[nn.Module, Any, int], Any]  # from the network, a configuration and the trial's steps


@dataclass(frozen=True)
class Parts:
    """What the user wrote. `module_recipe` describes each."""

    network: Callable[..., nn.Module]
    examples: Callable[..., Any]
    loss: Callable[..., Tensor | Mapping[str, Tensor]]
    score: Callable[..., Any]
    objective: Objective
    raw_units: bool
    optimiser: NewOptimiser | None


def asks_for(function: Callable[..., Any], name: str) -> bool:
    """Whether it has a parameter of that name, with no value of its own."""
    try:
        parameter = inspect.signature(function).parameters.get(name)
    except ValueError:  # some of PyTorch's own have no signature
        return False
    return parameter is not None and parameter.default is parameter.empty


def named(role: str, function: Any) -> str:
    """For a message: the role, with the line that defines the user's function."""
    code = getattr(getattr(function, "func", function), "__code__", None)
    return f"`{role}` ({code.co_filename}, line {code.co_firstlineno})" if code else f"`{role}`"
