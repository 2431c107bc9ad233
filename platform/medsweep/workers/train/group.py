"""The driver's side of a Ray Train group."""

import os
import threading
import uuid
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError
from ray.train import LoggingConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

from medsweep import settings
from medsweep.workers.actor import Workbench
from medsweep.workers.handle import WORKER_ENVIRONMENT, WorkerDied
from medsweep.workers.placement import Placement
from medsweep.workers.train.mailbox import Mailbox
from medsweep.workers.train.ranks import run_rank
from medsweep.workers.train.rendezvous import FileRendezvous

_TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # how soon `fit()` notices its end
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # the pool replaces a lost group itself
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a job's PYTHONPATH is relative
    "RAY_TRAIN_ENABLE_WORKER_STRUCTURED_LOGGING": "0",  # it would print every library's INFO lines
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # which turns prints into such lines
}


class GroupHandle:
    def __init__(self, bench: Workbench, placement: Placement, ranks: int) -> None:
        for name, value in _TRAIN_SETTINGS.items():
            os.environ.setdefault(name, value)
        mailbox: Any = ray.remote(Mailbox).options(num_cpus=0).remote()
        self._mailbox = mailbox
        self._failure: str | None = None
        self._runs, self._name = bench.sweep / "ray-train", uuid.uuid4().hex
        backend, meeting = "nccl" if placement.gpus else "gloo", self._runs.path / self._name / "rendezvous"
        trainer = TorchTrainer(
            lambda: run_rank(bench, placement.threads, mailbox),
            torch_config=None if settings.ray_address() else FileRendezvous(backend, file=meeting),
            scaling_config=ScalingConfig(
                num_workers=ranks,
                use_gpu=bool(placement.gpus),
                resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
            ),
            run_config=RunConfig(
                self._name,
                str(self._runs),
                worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
                logging_config=LoggingConfig("ERROR"),
            ),
        )
        # On the main thread, `fit()` would block the driver and take over Ctrl-C.
        self._thread = threading.Thread(target=self._fit, args=[trainer], name="ray-train", daemon=True)
        self._thread.start()

    def call(self, method: str, *arguments: Any) -> Any:
        return self._mailbox.call.remote(cloudpickle.dumps((method, arguments)))

    def result(self, call: Any) -> Any:
        try:
            answer = cloudpickle.loads(ray.get(call))
        except RayActorError as error:
            raise WorkerDied(self._failure or str(error)) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        """Rank 0 then returns. Killing the ranks themselves can leave their devices reserved."""
        ray.kill(self._mailbox)

    def wait_until_stopped(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _fit(self, trainer: TorchTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            self._failure = str(error)
        if ray.is_initialized():
            self.stop()
        self._runs.delete(self._name)
