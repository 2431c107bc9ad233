"""How many workers a cluster gets, and on which devices."""

from dataclasses import dataclass

import ray
import torch

from medsweep.plan import DeviceChoice, Plan
from medsweep_datasets import InputError

_WORKER_BYTES_BESIDE_DATA = 2**30


@dataclass(frozen=True)
class Placement:
    device: torch.device
    cpus: int


def place_workers(plan: Plan) -> list[Placement]:
    budget = plan.budget
    most_useful = max(budget.trials, (budget.finalists + 1) * budget.seeds)
    if gpus := _cuda_devices(plan.device):
        return [Placement(torch.device("cuda"), cpus=1)] * min(gpus, most_useful)

    # A process for each core beats one with many threads, as long as each can hold its copy of the data.
    worker_bytes = _WORKER_BYTES_BESIDE_DATA + sum(shard.size for shard in plan.data.manifest.shards)
    placements = []
    for node in ray.nodes():
        if node["Alive"] and (cpus := int(node["Resources"].get("CPU", 0))):
            workers = max(1, min(cpus, most_useful, int(node["Resources"].get("memory", 0) // worker_bytes)))
            placements += [Placement(torch.device("cpu"), cpus // workers)] * workers
    if not placements:
        raise InputError("The Ray cluster has no CPU for a worker. Add a node, or start Ray with --num-cpus.")
    return placements[:most_useful]


def _cuda_devices(choice: DeviceChoice) -> int:
    gpus = 0 if choice == "cpu" else int(ray.cluster_resources().get("GPU", 0))
    # Ray counts an Apple GPU too, so ask a GPU node itself.
    if gpus and ray.get(ray.remote(_has_cuda).options(num_gpus=1, num_cpus=0).remote()):
        return gpus
    if choice == "cuda":
        found = "its GPUs have no CUDA that torch can use" if gpus else "it has no GPU"
        raise InputError(f"--device cuda cannot run on this Ray cluster: {found}. Use --device cpu.")
    return 0


def _has_cuda() -> bool:
    return torch.cuda.is_available()


def local_device(choice: DeviceChoice) -> torch.device:
    if choice == "cuda" and not _has_cuda():
        raise InputError("--device cuda cannot run here: torch finds no CUDA device. Use --device cpu.")
    return torch.device("cuda" if choice != "cpu" and _has_cuda() else "cpu")
