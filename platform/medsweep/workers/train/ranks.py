"""What Ray Train runs on each device of a group."""

import traceback
from dataclasses import replace
from typing import Any

import ray
import ray.train.torch
import torch
from ray import cloudpickle
from ray.exceptions import RayActorError
from torch import distributed

from medsweep.workers.actor import Workbench, Worker, is_for_the_user
from medsweep.workers.train.mirrored import MirroredPack, OutOfStep


def run_rank(bench: Workbench, threads: int, mailbox: Any) -> None:
    torch.set_num_threads(threads)
    device = ray.train.torch.get_device() if bench.device.type == "cuda" else bench.device
    bench = replace(bench, recipe=replace(bench.recipe, packing=None), device=device)
    if distributed.get_world_size() == 1:
        _serve(Worker(bench, threads), mailbox)
        return
    pack = MirroredPack(bench.recipe, bench.data, device)
    try:
        if distributed.get_rank() == 0:
            _serve(Worker(bench, threads, pack), mailbox)
            pack.dismiss_followers()
        else:
            pack.follow()
    except OutOfStep as error:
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
