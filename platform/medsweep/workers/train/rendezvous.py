"""How the ranks of a private cluster find each other: through a file.

Ray Train's own way, torch's TCP store, listens on every interface and sends name lookups off the machine.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        ranks = len(worker_group)
        meeting = backend_config.backend, backend_config.file, ranks
        ray.get([worker_group.execute_single_async(rank, _meet, *meeting, rank) for rank in range(ranks)])


@dataclass
class FileRendezvous(TorchConfig):
    file: Path = Path()

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


def _meet(backend: str, file: Path, ranks: int, rank: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    distributed.init_process_group(backend, store=distributed.FileStore(str(file), ranks), rank=rank, world_size=ranks)
