"""Which trials can be vectorised together: those whose modules differ only in tensors and in floats made tensors."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import torch
from torch import nn

from medsweep_models.own.trial import WithLoss

Attribute = tuple[Any, str]  # what holds it, and its name

_OPTIMISERS_SETTINGS = ("learning_rate", "weight_decay")
_SEEN_APART = ("_parameters", "_buffers", "_modules", "training")


def own_floats(model: WithLoss, with_the_users: bool) -> list[Attribute]:
    """Those that each trial has to itself. The user's code may take a tensor for a float; PyTorch's layers do not."""

    def is_own(holder: Any, name: str) -> bool:
        if type(holder) is nn.Dropout or (holder is model.config and name in _OPTIMISERS_SETTINGS):
            return True
        return with_the_users and not type(holder).__module__.startswith("torch.")

    floats = ((holder, name) for holder, name in _attributes(model) if isinstance(getattr(holder, name), float))
    return [attribute for attribute in floats if is_own(*attribute)]


def vmap_signature(model: WithLoss, own: list[Attribute]) -> tuple[Any, ...]:
    """Equal for two models only if one can run on the other's tensors and own floats."""
    left_out = {(id(holder), name) for holder, name in own}
    attributes = [
        (type(holder), name, float if (id(holder), name) in left_out else _comparable(getattr(holder, name), model))
        for holder, name in _attributes(model)
    ]
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return (*attributes, *((name, tensor.shape, tensor.dtype, tensor.requires_grad) for name, tensor in tensors))


def _attributes(model: WithLoss) -> Iterator[Attribute]:
    yield from ((model.config, field.name) for field in fields(model.config))
    yield from ((module, name) for module in model.modules() for name in vars(module) if name not in _SEEN_APART)


def _comparable(value: Any, model: WithLoss) -> Hashable:
    if value is None or value is model.config:
        return None
    if isinstance(value, str | int | float | torch.device):
        return value
    if isinstance(value, list | tuple | set | Mapping):
        return tuple(_comparable(item, model) for item in (value.items() if isinstance(value, Mapping) else value))
    return "object", id(value)  # a closure or a loose tensor may hold anything
