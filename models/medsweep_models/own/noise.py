"""Random numbers that belong to one trial. Under `vmap`, PyTorch's own would depend on the trial's slot."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from medsweep_models.training.hashed_draws import example_keys, standard_normal


class KeyedNoise(TorchFunctionMode):
    """Inside, dropout, `rand_like` and `randn_like` draw from a hash of the key, the call's number and the position."""

    def __init__(self, key: Tensor) -> None:
        super().__init__()
        self._key, self._calls = key, 0

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        keyed = _KEYED.get(func)
        return keyed(self, *args, **(kwargs or {})) if keyed else func(*args, **(kwargs or {}))

    def rand_like(self, input: Tensor, dtype: torch.dtype | None = None, **placement: Any) -> Tensor:
        return ((self._keys(input.shape) >> 8) / 2**24).to(dtype or input.dtype)

    def randn_like(self, input: Tensor, dtype: torch.dtype | None = None, **placement: Any) -> Tensor:
        keys = self._keys(input.shape).reshape(1, -1)
        return standard_normal(keys, 1, 1).reshape(input.shape).to(dtype or input.dtype)

    def dropout(self, input: Tensor, p: float | Tensor = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        if not training:
            return input
        # A tensor, as in a pack, so that both round alike. A CUDA graph could not copy one from the host.
        p = p if isinstance(p, Tensor) else torch.full((), p, dtype=torch.float32, device=input.device)
        kept = torch.where(self.rand_like(input, torch.float32) >= p, 1 / (1 - p), 0).to(input.dtype)
        return input.mul_(kept) if inplace else input * kept

    def _keys(self, shape: torch.Size) -> Tensor:
        self._calls += 1
        call = torch.full((1,), self._calls, device=self._key.device)
        return example_keys(self._key[None], call, math.prod(shape)).reshape(shape)


_KEYED: dict[Callable, Callable[..., Tensor]] = {
    functional.dropout: KeyedNoise.dropout,
    torch.rand_like: KeyedNoise.rand_like,
    torch.randn_like: KeyedNoise.randn_like,
}
