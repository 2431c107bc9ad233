"""What Ray Train runs on each device of a group."""

import traceback
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError
from torch import distributed

from medsweep.storage.failures import text_withheld
from medsweep.workers.ray.actor import SELF_EXPLAINING, RayWorker
from medsweep.workers.ray.processes import this_process
from medsweep.workers.ray.train.replicated import OutOfStep, ReplicatedPack
from medsweep.workers.worker import WorkerContext


def run_rank(context: WorkerContext, mailbox: Any) -> None:
    """Ray Train has made this rank's GPU the current one."""
    context = context.without_pack()
    if not distributed.is_initialized():
        _serve(RayWorker(context), mailbox)
        return
    pack = ReplicatedPack(context.recipe, context.data, context.device)
    worker = RayWorker(context, pack.on_fold)
    worker.followers = pack.from_every_rank(this_process())[1:]
    try:
        if distributed.get_rank() == 0:
            _serve(worker, mailbox)
            pack.stop_followers()
        else:
            pack.follow()
    except OutOfStep as error:
        with text_withheld(context.sweep):  # Ray Train logs what a rank raises
            raise error.__cause__ or error from None


def _serve(worker: RayWorker, mailbox: Any) -> None:
    """Until the driver closes the mailbox, or dies and takes it along."""
    answer = None
    while True:
        try:
            method, arguments = cloudpickle.loads(ray.get(mailbox.next_request.remote(answer)))
        except RayActorError:
            return
        try:
            answer = cloudpickle.dumps(getattr(worker, method)(*arguments))
        except Exception as error:
            raised = error if isinstance(error, SELF_EXPLAINING) else RuntimeError(traceback.format_exc())
            answer = cloudpickle.dumps(raised)
