"""What the driver needs of the place where its workers run."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from medsweep.activity import Activity, Kind
from medsweep.workers.devices import Placement
from medsweep.workers.stalls import Stack
from medsweep.workers.worker import Result, WorkerContext

Call = Any  # a backend's token for a call that has started


class WorkerHandle(Protocol):
    """The driver's end of one worker."""

    def call(self, method: str, *arguments: Any) -> Call:
        """Start a method of `Worker`."""

    def result(self, call: Call) -> Any:
        """Wait for a call. Raises what the method raised, or WorkerDied."""

    def stop(self) -> None: ...

    def activity(self) -> tuple[Activity | None, float, dict[Kind, float]]:
        """What it is doing, for how many seconds, and its longest of each kind before. It may be in a call."""

    def is_compiling(self) -> bool:
        """Whether one of its threads is in a compiler, which may start at any step."""

    def kill(self) -> list[Stack]:
        """End its processes, whatever they do, and give their stacks. `stop` must follow."""


class Backend(Protocol):
    """Where a sweep's workers run: on a Ray cluster, or in this process."""

    is_shared: bool  # whether others could use a device that this sweep leaves idle

    def connect(self) -> None:
        """Raises InputError if no trial could ever run here. It may be called again."""

    def placements(self) -> tuple[list[Placement], list[Placement]]:
        """One for each worker that fits now, and one for each that would fit after autoscaling."""

    def describe(self) -> str:
        """The devices, for the user."""

    def start(self, sweep_id: str, context: WorkerContext) -> WorkerHandle: ...

    def wait(self, calls: list[Call], seconds: float) -> list[Call]:
        """All the calls whose results can be had, as soon as there is one or the time is up."""

    def map(
        self, context: WorkerContext, job: Callable[..., Result], cases: Sequence[tuple], on_poll: Callable[[], None]
    ) -> Iterator[tuple[int, Result]]:
        """Each case's number and `job(context, *case)`, on a CPU core each, as they finish."""

    def close(self) -> None: ...
