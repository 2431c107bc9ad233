"""How a group's ranks find each other.

Ray Train's own way needs to know on the driver whether the ranks have CUDA. It also uses torch's TCP store, which
listens on every interface and sends name lookups off the machine, so a private cluster meets in a file.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed

_hosted: list[distributed.Store] = []  # lives as long as rank 0


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if (ranks := len(worker_group)) > 1:
            place = backend_config.file or worker_group.execute_single(0, _host)
            ray.get([worker_group.execute_single_async(rank, _meet, place, ranks, rank) for rank in range(ranks)])


@dataclass
class Rendezvous(TorchConfig):
    file: Path | None = None

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


def _host() -> tuple[str, int]:
    address = ray.util.get_node_ip_address()
    store = distributed.TCPStore(address, 0, is_master=True, wait_for_workers=False)
    _hosted.append(store)
    return address, store.port


def _meet(place: Path | tuple[str, int], ranks: int, rank: int) -> None:
    store = distributed.FileStore(str(place), ranks) if isinstance(place, Path) else distributed.TCPStore(*place)
    backend = "nccl" if ray.get_gpu_ids() and torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=ranks)
