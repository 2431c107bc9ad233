"""Runs the checks on this machine, and then on the cluster's nodes."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import ray
import torch

from medsweep import settings
from medsweep.cli.doctor.checks import Finding, check_gpus, check_services, finding
from medsweep.data.dvc_remotes import Remote, remotes_in
from medsweep.errors import StorageError
from medsweep.storage.folder import Folder
from medsweep.storage.probe import storage_probe
from medsweep.workers.ray import cluster
from medsweep.workers.ray.nodes import AUTOSCALE_ADVICE, NEW_NODE_SECONDS, live_nodes, possible_nodes, start_on
from medsweep_datasets import InputError

_ANSWER_SECONDS = 120


def examine(repositories: list[str]) -> Iterator[tuple[str, list[Finding]]]:
    """Each machine's name and findings."""
    with ExitStack() as stack:
        faults, probe, remotes = [], None, []
        try:
            probe = stack.enter_context(storage_probe())
        except (InputError, StorageError) as error:
            faults.append(Finding("storage", False, str(error)))
        try:
            remotes = remotes_in(repositories[0]) if repositories else []
        except InputError as error:
            faults.append(Finding("DVC", False, str(error)))

        ray_finding = finding("Ray", lambda: _connect(stack), "Set RAY_ADDRESS and RAY_AUTH_TOKEN to the cluster's.")
        if ray_finding.is_ok:
            ray_finding = finding("Ray", _size, AUTOSCALE_ADVICE)
        gpus = [] if settings.ray_address() else [check_gpus(torch.cuda.device_count())]
        yield "this machine", [ray_finding, *gpus, *faults, *check_services(probe, remotes)]
        if settings.ray_address() and ray_finding.is_ok:
            yield from _examine_nodes(probe, remotes)


def _connect(stack: ExitStack) -> str:
    stack.enter_context(cluster.connection())
    return "answers"


def _size() -> str:
    live, possible = live_nodes(), possible_nodes()
    if not any(node.cpus or node.gpus for node in (*live, *possible)):
        raise InputError("The cluster has no CPU or GPU for a worker. Add a node.")
    size = f"{len(live)} node(s), {sum(n.cpus for n in live)} CPUs and {sum(n.gpus for n in live)} GPUs"
    growth = f"; it may grow to {sum(n.cpus for n in possible)} and {sum(n.gpus for n in possible)}" * bool(possible)
    return f"{ray.__version__}, {'a cluster' if settings.ray_address() else 'a private cluster'} of {size}{growth}"


def _examine_nodes(probe: Folder | None, remotes: list[Remote]) -> Iterator[tuple[str, list[Finding]]]:
    workers = [node for node in live_nodes() if node.cpus or node.gpus]
    calls = {f"node {node.name}": start_on(node, _examine_node, node.gpus, probe, remotes) for node in workers}
    if not workers:  # scaled to zero
        gpus = int(any(node.gpus for node in possible_nodes()))
        task: Any = ray.remote(_examine_node).options(num_cpus=1 - gpus, num_gpus=gpus)
        calls["a new node"] = task.remote(gpus, probe, remotes)
    for name, call in calls.items():
        try:
            yield name, ray.get(call, timeout=_ANSWER_SECONDS if workers else NEW_NODE_SECONDS)
        except Exception as error:
            advice = "Check that the node can start, and has the same medsweep and Ray as the head."
            yield name, [Finding("Ray", False, f"{str(error).strip().splitlines()[-1]}\n{advice}")]


def _examine_node(gpus: int, probe: Folder | None, remotes: list[Remote]) -> list[Finding]:
    return [check_gpus(gpus), *check_services(probe, remotes)]
