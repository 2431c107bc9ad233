"""A network's input: one tensor, or several in a tuple or a dict."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from medsweep_datasets import InputError

Inputs = Any
Network = Callable[[Inputs], Tensor]


def mapped(function: Callable[[Any], Any], inputs: Inputs) -> Inputs:
    if isinstance(inputs, Mapping):
        return {name: mapped(function, one) for name, one in inputs.items()}
    if type(inputs) in (tuple, list):
        return tuple(mapped(function, one) for one in inputs)
    return function(inputs)


def leaves(inputs: Inputs) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, inputs)
    return found


def shape_of(inputs: Inputs) -> Inputs:
    """Without the batch's axis."""
    return mapped(lambda one: tuple(getattr(one, "shape", ())[1:]), inputs)


def batch_shape(inputs: Inputs) -> str:
    return ", ".join(f"({', '.join(['N', *map(str, one.shape[1:])])})" for one in leaves(inputs))


def call(network: Callable[..., Any], inputs: Inputs) -> Any:
    if isinstance(inputs, Mapping):
        return network(**inputs)
    return network(*inputs) if type(inputs) is tuple else network(inputs)


def arguments(network: nn.Module, inputs: Inputs) -> dict[str, Tensor]:
    """By name and in order, as an exported network takes them."""
    names = list(inspect.signature(network.forward).parameters)
    if not isinstance(inputs, Mapping):
        given = inputs if type(inputs) is tuple else (inputs,)
        names = names if len(names) >= len(given) else [f"input{place}" for place in range(len(given))]
        inputs = dict(zip(names, given, strict=False))
    if {*names[: len(inputs)]} != {*inputs} or not all(isinstance(one, Tensor) for one in inputs.values()):
        raise InputError(
            "To be registered, a network must take its inputs as the first parameters of `forward`, each one tensor. "
            f"This one gets {', '.join(inputs)}, and takes {', '.join(names)}."
        )
    return {name: inputs[name] for name in names[: len(inputs)]}
