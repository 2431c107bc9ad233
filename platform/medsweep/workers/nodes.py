"""The cluster's nodes: those that are up, and those that its autoscaler may add."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.state import state as ray_state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_MOST_NODES_OF_A_GROUP = 1024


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
    """The cluster at its largest, or none if no autoscaler has told Ray. Only its version 2 does."""
    config = ray_state.get_cluster_config()
    nodes = []
    for group in config.node_group_configs if config else []:
        unlimited = not 0 <= group.max_count <= _MOST_NODES_OF_A_GROUP
        nodes += [_node(group.resources)] * (_MOST_NODES_OF_A_GROUP if unlimited else group.max_count)
    return nodes


def start_on(node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
    """A task that reserves nothing, so that it also runs on a node that is busy."""
    pinned = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=pinned).remote(*arguments)


def _node(resources: Any, id: str = "", name: str = "") -> Node:
    return Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), resources.get("memory", 0), id, name)
