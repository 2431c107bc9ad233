"""The memory that some PyTorch code needs, counted in the same way on any device."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class PeakMemory(TorchDispatchMode):
    """`bytes` is the most that the tensors made inside the block have held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.bytes = self._held = 0

    def __torch_dispatch__(self, func: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        outputs = func(*args, **(kwargs or {}))
        for storage in _storages(outputs) - _storages((args, kwargs)):
            self._held += storage.nbytes()
            weakref.finalize(storage, self._release, storage.nbytes())
        self.bytes = max(self.bytes, self._held)
        return outputs

    def _release(self, size: int) -> None:
        self._held -= size


def _storages(tree: Any) -> set[UntypedStorage]:
    return {leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and not leaf.is_sparse}
