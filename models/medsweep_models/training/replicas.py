"""Data-parallel training, for a trial that may be one of several copies on as many devices.

A trial calls `Replicas.current()` as it is built, draws the whole batch on every copy, keeps its `share`, and
runs its loss through `wrap`. Alone, all of that changes nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from medsweep_datasets import InputError


@dataclass(frozen=True)
class Replicas:
    rank: int = 0
    count: int = 1

    @staticmethod
    def current() -> "Replicas":
        return _CURRENT.get(Replicas())

    @contextmanager
    def building(self) -> Iterator[None]:
        """Trials built inside are replicas. One built elsewhere in the process, to be scored, stands alone."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def share(self, batch: Tensor, dim: int = 0) -> Tensor:
        return batch.chunk(self.count, dim)[self.rank]

    def wrap(self, module: nn.Module, has_idle_parts: bool = False) -> nn.Module:
        """Backward passes through the result average their gradients over the replicas."""
        if self.count == 1:
            return module
        return DistributedDataParallel(module, broadcast_buffers=False, find_unused_parameters=has_idle_parts)

    def all_agree(self, is_so: bool, device: torch.device) -> bool:
        """Whether it is so on every replica. Replicas that went separate ways would wait for each other's messages."""
        dissent = torch.tensor(float(not is_so), device=device)
        self.average([dissent])
        return not dissent.item()

    @torch.no_grad()
    def average(self, tensors: Sequence[Tensor]) -> None:
        """In place, in one message."""
        if self.count > 1 and tensors:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view_as(tensor) / self.count)


_CURRENT: ContextVar[Replicas] = ContextVar("replicas")


def require_even_shares(batch_size: int, workers: int, least: int = 1) -> None:
    if batch_size % workers or batch_size // workers < least:
        fitting = [str(count) for count in range(1, batch_size // least + 1) if batch_size % count == 0]
        raise InputError(
            f"--workers {workers} must divide the batch of {batch_size} and leave each worker at least {least}. "
            f"Use {', '.join(fitting)}, or another batch_size."
        )
