"""How the driver calls a worker, be it an actor or a Ray Train group."""

from typing import Any, Protocol

import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, OutOfMemoryError, RayTaskError

from medsweep.workers.actor import Workbench, Worker, is_for_the_user

NAMESPACE = "medsweep"

# Otherwise glibc returns a step's large buffers to the system, and the next step faults them in again.
WORKER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class WorkerDied(Exception):
    pass


class Handle(Protocol):
    def call(self, method: str, *arguments: Any) -> Any:
        """Start a method of `Worker`. Gives a Ray reference to wait on."""

    def result(self, call: Any) -> Any:
        """Raises what the method raised, or WorkerDied."""

    def stop(self) -> None: ...

    def wait_until_stopped(self, seconds: float) -> None: ...


class ActorHandle:
    def __init__(self, name: str, bench: Workbench) -> None:
        options: dict[str, Any] = {"num_cpus": bench.placement.cpus, "num_gpus": bench.placement.gpus}
        worker = ray.remote(Worker).options(
            name=name, namespace=NAMESPACE, **options, runtime_env={"env_vars": WORKER_ENVIRONMENT}
        )
        self._actor: Any = worker.remote(bench)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._actor, method).remote(*arguments)

    def result(self, call: Any) -> Any:
        try:
            return ray.get(call)
        except (ActorDiedError, ActorUnavailableError, OutOfMemoryError) as error:
            raise WorkerDied(str(error)) from None
        except RayTaskError as error:
            if is_for_the_user(error.cause):
                raise error.cause from None
            raise

    def stop(self) -> None:
        ray.kill(self._actor)

    def wait_until_stopped(self, seconds: float) -> None:
        pass
