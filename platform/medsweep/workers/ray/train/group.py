import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray import cloudpickle
from ray.exceptions import RayActorError
from ray.train.v2.api.config import LoggingConfig, RunConfig, ScalingConfig

from medsweep import settings
from medsweep.errors import DeviceLost, StorageError, WorkerDied
from medsweep.storage.folder import Folder
from medsweep.storage.s3 import S3Folder, s3_filesystem
from medsweep.workers.ray.actor import NAMESPACE
from medsweep.workers.ray.cluster import WORKER_ENVIRONMENT
from medsweep.workers.ray.processes import Inspected
from medsweep.workers.ray.train.mailbox import Mailbox
from medsweep.workers.ray.train.ranks import run_rank
from medsweep.workers.ray.train.rendezvous import Rendezvous
from medsweep.workers.ray.train.trainer import GroupTrainer
from medsweep.workers.worker import WorkerContext
from medsweep_datasets.scratch import scratch_folder

_TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # how soon `fit()` notices its end
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # the pool replaces a lost group itself
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a job's PYTHONPATH is relative
    "RAY_TRAIN_ENABLE_WORKER_STRUCTURED_LOGGING": "0",  # it would print every library's INFO lines
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # which turns prints into such lines
}


class GroupHandle(Inspected):
    """The driver's end of a worker that is a Ray Train group. Calls reach rank 0 through a mailbox actor."""

    def __init__(self, name: str, context: WorkerContext, ranks: int) -> None:
        for variable, value in _TRAIN_SETTINGS.items():
            os.environ.setdefault(variable, value)
        self._name, self._context, self._ranks = name, context, ranks
        self._resources = {"CPU": float(context.placement.cpus), "GPU": float(context.placement.gpus)}
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        options: dict[str, Any] = {"name": name, "namespace": NAMESPACE, "num_cpus": 0, "label_selector": here}
        self._mailbox: Any = ray.remote(Mailbox).options(**options).remote()
        self._failure: str | None = None
        self._listing = self.call("processes")
        self._stopped = threading.Event()
        # On the main thread, `fit()` would block the driver and take over Ctrl-C.
        self._thread = threading.Thread(target=self._run, name="ray-train", daemon=True)
        self._thread.start()

    def call(self, method: str, *arguments: Any) -> Any:
        return self._mailbox.call.remote(cloudpickle.dumps((method, arguments)))

    def result(self, call: Any) -> Any:
        try:
            answer = cloudpickle.loads(ray.get(call))
        except RayActorError as error:
            raise WorkerDied(self._failure or str(error)) from None
        if isinstance(answer, DeviceLost):
            raise WorkerDied(answer.fault)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        """Rank 0 then returns. Killing the ranks themselves can leave their devices reserved."""
        self._stopped.set()
        ray.kill(self._mailbox)

    def wait_until_stopped(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        runs = self._context.sweep / "ray-train"
        try:
            if self._has_room():
                runs.write(f"{self._name}/started", b"")  # waits out an outage, which Ray Train would not
                with scratch_folder() as scratch:
                    self._trainer(runs, None if settings.ray_address() else scratch / "meeting").fit()
        except Exception as error:
            self._failure = str(error)
        if not self._stopped.is_set():
            self.stop()
        with suppress(StorageError):
            runs.delete(self._name)

    def _has_room(self) -> bool:
        """Waits for it, which also asks the autoscaler. A `fit()` that waits cannot be called off."""
        bundle = {kind: amount for kind, amount in self._resources.items() if amount}
        request = ray.util.placement_group([bundle] * self._ranks)
        while not self._stopped.is_set() and not request.wait(1):
            pass
        ray.util.remove_placement_group(request)
        return not self._stopped.is_set()

    def _trainer(self, runs: Folder, meeting: Path | None) -> GroupTrainer:
        context, mailbox = self._context, self._mailbox
        return GroupTrainer(
            lambda: run_rank(context, mailbox),
            torch_config=Rendezvous(file=meeting),
            scaling_config=ScalingConfig(
                num_workers=self._ranks, use_gpu=bool(context.placement.gpus), resources_per_worker=self._resources
            ),
            # Ray Train insists on a folder that all ranks see, though our checkpoints never go there.
            run_config=RunConfig(
                self._name,
                runs.location.removeprefix("s3://"),
                PyFileSystem(FSSpecHandler(s3_filesystem())) if isinstance(runs, S3Folder) else None,
                worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
                logging_config=LoggingConfig("ERROR"),
            ),
        )
