"""The backend of `--in-process`: one worker, in the driver's own thread, where a debugger reaches it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from medsweep.activity import Activity, Kind
from medsweep.plan.plan import Plan
from medsweep.workers.backend import Call, WorkerHandle
from medsweep.workers.devices import Placement, driver_device
from medsweep.workers.stalls import Stack, StallLimit, StallReporter
from medsweep.workers.worker import Result, Worker, WorkerContext


class InProcessHandle:
    """A call runs when its result is asked for."""

    def __init__(self, context: WorkerContext, limit: StallLimit) -> None:
        self._worker, self._reporter = Worker(context), StallReporter(limit)

    def call(self, method: str, *arguments: Any) -> Call:
        return partial(getattr(self._worker, method), *arguments)

    def result(self, call: Call) -> Any:
        return call()

    def stop(self) -> None:
        self._reporter.stop()
        del self._worker  # with its packs' memory

    def activity(self) -> tuple[Activity | None, float, dict[Kind, float]]:
        return None, 0, {}  # whenever the driver can ask

    def is_compiling(self) -> bool:
        return False

    def kill(self) -> list[Stack]:
        return []


class InProcessBackend:
    """One GPU, or one CPU core. It has one thread, as a Ray worker does, because more threads round differently."""

    is_shared = False

    def __init__(self, plan: Plan) -> None:
        self._plan, self._callers_threads = plan, torch.get_num_threads()
        self._placement = Placement(cpus=1, gpus=int(driver_device(plan).type == "cuda"))

    def connect(self) -> None:
        """There is nothing to join."""

    def placements(self) -> tuple[list[Placement], list[Placement]]:
        return [self._placement], []

    def describe(self) -> str:
        return f"1 × {'gpu' if self._placement.gpus else 'cpu'}, in this process"

    def start(self, sweep_id: str, context: WorkerContext) -> WorkerHandle:
        limit = StallLimit(self._plan.stall_limit, self._plan.time_limit)
        return InProcessHandle(context.without_pack() if self._plan.workers else context, limit)

    def wait(self, calls: list[Call], seconds: float) -> list[Call]:
        return calls

    def map(
        self, context: WorkerContext, job: Callable[..., Result], cases: Sequence[tuple], on_poll: Callable[[], None]
    ) -> Iterator[tuple[int, Result]]:
        for number, case in enumerate(cases):
            on_poll()
            yield number, Worker(context).run(job, *case)

    def close(self) -> None:
        torch.set_num_threads(self._callers_threads)
