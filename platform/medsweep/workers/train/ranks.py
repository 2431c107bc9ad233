"""What Ray Train runs on each device of a group."""

import traceback
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError
from torch import distributed

from medsweep.failures import text_withheld
from medsweep.workers.actor import Workbench, Worker, is_for_the_user
from medsweep.workers.train.mirrored import MirroredPack, OutOfStep


def run_rank(bench: Workbench, mailbox: Any) -> None:
    """Ray Train has made this rank's GPU the current one."""
    bench = bench.without_pack()
    if not distributed.is_initialized():
        _serve(Worker(bench), mailbox)
        return
    pack = MirroredPack(bench.recipe, bench.data, bench.device)
    worker = Worker(bench, lambda: pack)
    try:
        if distributed.get_rank() == 0:
            _serve(worker, mailbox)
            pack.dismiss_followers()
        else:
            pack.follow()
    except OutOfStep as error:
        with text_withheld(bench.sweep):  # Ray Train logs what a rank raises
            raise error.__cause__ or error from None


def _serve(worker: Worker, mailbox: Any) -> None:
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
            answer = cloudpickle.dumps(error if is_for_the_user(error) else RuntimeError(traceback.format_exc()))
