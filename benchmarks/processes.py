"""Independent jobs, one on each core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch


def on_each_core(job: Callable[..., dict[str, Any]], cases: Sequence[tuple], cores: int | None) -> Iterator[dict]:
    """The results in order, each printed as it comes. One core's run in this process."""
    with ProcessPoolExecutor(cores, get_context("spawn"), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        torch.set_num_threads(1)
        for result in (map if cores == 1 else pool.map)(job, *zip(*cases, strict=True)):
            print(result, flush=True)
            yield result
