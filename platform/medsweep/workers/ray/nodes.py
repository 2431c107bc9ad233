"""The cluster's nodes: those that are up, those that its autoscaler may add, and what each can reach."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import TaskUnschedulableError, WorkerCrashedError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from medsweep import settings
from medsweep.console import say
from medsweep.storage.folder import Folder
from medsweep.workers.gpu_faults import setup_fault
from medsweep_datasets import InputError, Shards

NEW_NODE_SECONDS = 600
AUTOSCALE_ADVICE = "If it autoscales, say how far: MEDSWEEP_AUTOSCALE=nodes=8,cpus=4,gpus=1."


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: float = 0  # 0 if unknown
    id: str = ""
    name: str = ""


def live_nodes() -> list[Node]:
    alive = (node for node in ray.nodes() if node["Alive"])
    return [_node(n["Resources"], n["NodeID"], f"{n['NodeManagerHostname']} ({n['NodeID'][:6]})") for n in alive]


def possible_nodes() -> list[Node]:
    """The autoscaler's nodes at their most."""
    count, cpus, gpus = (settings.ray_address() and settings.autoscale()) or (0, 0, 0)
    return [Node(cpus, gpus)] * count


def wait_for_a_first_node(with_gpu: bool) -> None:
    """A cluster with no room at all may have scaled to zero, and a request that waits is what wakes it."""
    if possible_nodes() or any(node.cpus or node.gpus for node in live_nodes()):
        return
    say(f"The cluster has no node to train on. Waiting up to {NEW_NODE_SECONDS // 60} minutes. {AUTOSCALE_ADVICE}")
    request = ray.util.placement_group([{"GPU" if with_gpu else "CPU": 1}])
    try:
        request.wait(NEW_NODE_SECONDS)
    finally:
        ray.util.remove_placement_group(request)


def start_on(node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
    """A task that reserves nothing, so that it also runs on a node that is busy."""
    pinned = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=pinned).remote(*arguments)


def gpu_faults(nodes: list[Node]) -> dict[str, str | None]:
    """What stops torch from using each machine's NVIDIA GPUs, if anything does, by the machine's name."""
    if not settings.ray_address() and [node.id for node in nodes] == [ray.get_runtime_context().get_node_id()]:
        return {"this machine": setup_fault()}  # which spares a private cluster the start of a process
    faults = {}
    for node, call in [(node, start_on(node, setup_fault)) for node in nodes]:
        with suppress(TaskUnschedulableError, WorkerCrashedError):  # the node has just gone
            faults[f"Ray node {node.name}"] = ray.get(call)
    return faults


def _node(resources: Any, id: str = "", name: str = "") -> Node:
    return Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), resources.get("memory", 0), id, name)


def require_access(stored: Folder, data: Shards, node: str) -> None:
    if not stored.exists():
        raise InputError(
            f"Ray node {node} cannot see the storage, {stored}. "
            "Set MEDSWEEP_STORAGE to s3://BUCKET/PREFIX, or to a folder that every node mounts."
        )
    if not data.is_reachable():
        advice = getattr(data, "missing_advice", "Run `dvc push`.")
        raise InputError(
            f"Ray node {node} cannot see the shards of {data.manifest.name}. "
            f"{advice} Or give --data an s3:// URI or a folder that every node mounts."
        )
