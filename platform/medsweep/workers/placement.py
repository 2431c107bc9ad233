"""How many workers a cluster gets, and on which devices."""

from dataclasses import dataclass

import ray
import torch

from medsweep.plan import DeviceChoice, Plan
from medsweep_datasets import InputError

_WORKER_BYTES_BESIDE_DATA = 2**30


@dataclass(frozen=True)
class Placement:
    """What a process reserves: an actor, or each rank of a group."""

    cpus: int
    gpus: int = 0

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.gpus else "cpu")

    @property
    def threads(self) -> int:
        return max(1, self.cpus)


def place_workers(plan: Plan) -> list[Placement]:
    budget, ranks = plan.budget, plan.workers or 1
    most_useful = ranks * max(budget.trials, (budget.finalists + 1) * budget.seeds)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    on_gpus = _uses_cuda(plan.device)
    processes = []
    for node in nodes:
        cpus, gpus = int(node.get("CPU", 0)), int(node.get("GPU", 0))
        if on_gpus:
            processes += [Placement(cpus=int(cpus >= gpus), gpus=1)] * gpus
        elif cpus:
            # A process for each core beats one with many threads, as long as each can hold its copy of the data.
            worker_bytes = _WORKER_BYTES_BESIDE_DATA + sum(shard.size for shard in plan.data.manifest.shards)
            count = min(cpus, most_useful, max(ranks, int(node.get("memory", 0) // worker_bytes)))
            processes += [Placement(cpus // count)] * count
    if len(processes) < ranks:
        kind = "GPU" if on_gpus else "CPU"
        advice = f"Use --workers {len(processes)} or fewer, or add a node." if processes else "Add a node."
        raise InputError(f"Each trial needs {ranks} × {kind}, and the Ray cluster has {len(processes)}. {advice}")
    # A group's ranks all reserve the same, so each group takes its smallest member's size.
    return sorted(processes, key=lambda process: -process.cpus)[ranks - 1 : most_useful : ranks]


def _uses_cuda(choice: DeviceChoice) -> bool:
    gpus = 0 if choice == "cpu" else int(ray.cluster_resources().get("GPU", 0))
    # Ray counts an Apple GPU too, so ask a GPU node itself.
    if gpus and ray.get(ray.remote(_has_cuda).options(num_gpus=1, num_cpus=0).remote()):
        return True
    if choice == "cuda":
        found = "its GPUs have no CUDA that torch can use" if gpus else "it has no GPU"
        raise InputError(f"--device cuda cannot run on this Ray cluster: {found}. Use --device cpu.")
    return False


def _has_cuda() -> bool:
    return torch.cuda.is_available()


def local_device(choice: DeviceChoice) -> torch.device:
    if choice == "cuda" and not _has_cuda():
        raise InputError("--device cuda cannot run here: torch finds no CUDA device. Use --device cpu.")
    return torch.device("cuda" if choice != "cpu" and _has_cuda() else "cpu")
