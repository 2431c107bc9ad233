"""A GPU played by the CPU, for the code that only a GPU reaches. It says nothing of real kernels or of speed.

Tensors hold real numbers, and those that were put on "cuda" say so. Mixing them with others raises. A graph records
operations with their very tensors and numbers, so its replay shows a stale pointer or a baked-in setting.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, patch
from weakref import WeakSet

import torch
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")

_ON_GPU = WeakSet()  # storages, which a cache may keep from one test to the next
_WAITING = {"_local_scalar_dense", "nonzero", "equal", "_unique2", "masked_select", "_linalg_check_errors"}
_INDEXING = {"index", "_unsafe_index", "index_put", "index_put_", "_unsafe_index_put"}  # with indices from anywhere


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        while _functorch.is_functorch_wrapped_tensor(tensor):
            tensor = _functorch.get_unwrapped(tensor)
        return tensor.untyped_storage()


def _is_cuda(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


class _Operators(TorchDispatchMode):
    """Follows which storages are on the GPU, and records a capture."""

    def __init__(self):
        super().__init__()
        self._destination, self.tape, self.sync_debug_mode = None, None, "default"

    def holds(self, tensor):
        return _storage(tensor) in _ON_GPU

    def adopt(self, tree):
        _ON_GPU.update(map(_storage, _tensors(tree)))
        return tree

    def involve_host(self, what):
        if self.tape is not None:
            raise RuntimeError(f"{what} is not permitted while a stream is capturing")
        if self.sync_debug_mode == "error":
            raise RuntimeError(f"{what} is a synchronizing CUDA operation")

    @contextmanager
    def sending_to(self, device):
        before, self._destination = self._destination, device
        try:
            yield
        finally:
            self._destination = before

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        given = _tensors((args, kwargs))
        on_gpu = _is_cuda(self._destination) if self._destination else any(map(self.holds, given))
        if on_gpu and not self._destination:
            self._check(name, given)
        # Autograd's C++ makes tensors on what it knows to be the CPU.
        on_gpu |= not given and name != "scalar_tensor" and torch._C._current_graph_task_id() >= 0
        outputs = operator(*args, **kwargs)
        if on_gpu and name != "copy_":
            self.adopt(outputs)
        if on_gpu and self.tape is not None and not operator.is_view and "empty" not in name:
            self.tape.append((operator, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs, outputs))))
        return outputs

    def _check(self, name, given):
        strays = [tensor for tensor in given if not self.holds(tensor) and tensor.numel()]
        if name in _WAITING or (strays and name == "copy_"):
            self.involve_host(name)
        elif any(tensor.ndim for tensor in strays):
            if name not in _INDEXING or not self.holds(given[0]):
                raise RuntimeError(f"{name} expected all tensors to be on the same device")
            self.involve_host(name)


class _Functions(TorchFunctionMode):
    """Answers what Python asks of a tensor's device, and turns each request for the GPU into one for the CPU."""

    def __init__(self, operators):
        super().__init__()
        self._operators = operators

    def __torch_function__(self, function, types, args=(), kwargs=None):
        gpu, kwargs, name = self._operators, kwargs or {}, getattr(function, "__name__", "")
        is_held = bool(args) and isinstance(args[0], torch.Tensor) and gpu.holds(args[0])
        answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        if is_held and name == "__get__" and (attribute := getattr(function.__self__, "__name__", "")) in answers:
            return answers[attribute]
        if is_held and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if is_held and name == "tolist":
            gpu.involve_host(name)
        if name in ("to", "cpu"):
            return self._moved(*args, **kwargs, **{"device": CPU} if name == "cpu" else {})
        if name in ("tensor", "as_tensor", "new_tensor") and _is_cuda(kwargs.get("device", CUDA if is_held else CPU)):
            return self._moved(function(*args, **kwargs | {"device": CPU}), CUDA)
        if name != "_parse_to" and _is_cuda(kwargs.get("device")):
            with gpu.sending_to(CUDA):
                return gpu.adopt(function(*args, **kwargs | {"device": CPU}))
        if is_held and name in ("__deepcopy__", "one_hot"):  # these go through the CPU only on a CPU
            with gpu.sending_to(CUDA):
                return gpu.adopt(function(*args, **kwargs))
        return function(*args, **kwargs)

    def _moved(self, tensor, *args, copy=False, **kwargs):
        gpu, (device, dtype, _, layout) = self._operators, torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor):
            device = CUDA if gpu.holds(args[0]) else CPU
        options = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
        if device is None or _is_cuda(device) == gpu.holds(tensor):
            return tensor.to(**options, copy=copy)
        gpu.involve_host("a copy between devices")
        with gpu.sending_to(device):
            return tensor.to(**options, copy=True)


class _Graph:
    def replay(self):
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
            for operator, args, kwargs, outputs in self.tape:
                for recorded, new in zip(_tensors(outputs), _tensors(operator(*args, **kwargs)), strict=True):
                    if recorded.data_ptr() != new.data_ptr():
                        recorded.data.copy_(new)


class _Generator(torch.Generator):
    def __new__(cls, device=CPU):
        return super().__new__(cls)

    def __init__(self, device=CPU):
        self._claimed = torch.device(device)

    device = property(lambda self: self._claimed)


@contextmanager
def pretend_gpu():
    """Gives the device. `torch.compile` does nothing there, and a capture makes its step, unlike a real one."""
    operators = _Operators()

    @contextmanager
    def capture(graph, **options):
        graph.tape = operators.tape = []
        try:
            yield
        finally:
            operators.tape = None

    quiet = ("Stream", "current_stream", "manual_seed", "get_rng_state", "set_rng_state")
    cuda = {name: MagicMock() for name in quiet} | {
        "CUDAGraph": _Graph,
        "graph": capture,
        "stream": nullcontext,
        "synchronize": lambda device=None: operators.involve_host("synchronize"),
        "get_sync_debug_mode": lambda: operators.sync_debug_mode,
        "set_sync_debug_mode": partial(setattr, operators, "sync_debug_mode"),
        "is_bf16_supported": lambda **options: False,
        "get_device_name": lambda device: "a pretend GPU",
        "get_device_properties": lambda device: SimpleNamespace(total_memory=2**36),
    }
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype  # in C++

    def group_on_gpu(*args, **kwargs):
        return {(CUDA, dtype): tensors for (_, dtype), tensors in group(*args, **kwargs).items()}

    with ExitStack() as stack:
        for context in (
            patch.multiple(torch.cuda, **cuda),
            patch.multiple(torch, Generator=_Generator, compile=lambda function, **options: function),
            patch.object(torch.optim.Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(group_on_gpu)),
            operators,
            _Functions(operators),
        ):
            stack.enter_context(context)
        yield torch.device("cuda")
