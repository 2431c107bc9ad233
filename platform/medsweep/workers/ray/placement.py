"""How many workers a cluster gets, and on which devices."""

import torch

from medsweep import settings
from medsweep.plan.options import DeviceChoice
from medsweep.plan.plan import Plan
from medsweep.workers.devices import Placement
from medsweep.workers.ray.nodes import AUTOSCALE_ADVICE, Node
from medsweep_datasets import InputError

_WORKER_BYTES_BESIDE_DATA = 2**30


def uses_gpus(choice: DeviceChoice, nodes: list[Node]) -> bool:
    has_gpus = any(node.gpus for node in nodes)
    # Ray counts an Apple GPU too. A lone machine whose torch lacks CUDA does better with all of its cores.
    is_usable = has_gpus and (len(nodes) > 1 or torch.backends.cuda.is_built())
    if choice == "cuda" and not is_usable:
        found = "its torch has no CUDA" if has_gpus else "it has no GPU"
        raise InputError(f"--device cuda cannot run on this Ray cluster: {found}. Use --device cpu.")
    return is_usable and choice != "cpu"


def cpu_processes(plan: Plan, node: Node, least: int = 1) -> int:
    """One for each core, as long as each can hold its copy of the data."""
    worker_bytes = _WORKER_BYTES_BESIDE_DATA + sum(shard.size for shard in plan.data.manifest.shards)
    return min(node.cpus, max(least, int(node.memory // worker_bytes))) if node.memory else node.cpus


def place_workers(plan: Plan, nodes: list[Node], on_gpus: bool) -> list[Placement]:
    """One for each worker that these nodes can hold and the sweep can use."""
    ranks = plan.workers or 1
    most = ranks * max(plan.budget.trials, plan.confirming_trials)
    processes = []
    for node in nodes:
        if on_gpus:
            processes += [Placement(cpus=int(node.cpus >= node.gpus), gpus=1)] * node.gpus
        else:
            processes += [Placement(cpus=1)] * cpu_processes(plan, node, least=ranks)
    # A group's ranks all reserve the same, so each group takes its smallest member's size.
    largest_first = sorted(processes, key=lambda process: -process.cpus)
    return largest_first[ranks - 1 : min(most, plan.options.max_devices or most) : ranks]


def require_room(plan: Plan, nodes: list[Node], on_gpus: bool) -> None:
    if not place_workers(plan, nodes, on_gpus):
        kind, count = ("GPU", sum(n.gpus for n in nodes)) if on_gpus else ("CPU", sum(n.cpus for n in nodes))
        advice = f"Use --workers {count} or fewer, or add a node." if count else "Add a node."
        advice += f" {AUTOSCALE_ADVICE}" * bool(settings.ray_address() and not settings.autoscale())
        raise InputError(f"Each trial needs {plan.workers or 1} × {kind}, and the Ray cluster has {count}. {advice}")
