"""Long jobs that need only a CPU core each, as Ray tasks. A GPU would sit idle through them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import ray
import torch
from ray.exceptions import RayTaskError

from medsweep.failures import text_withheld
from medsweep.plan import Plan
from medsweep.workers.actor import Result, Workbench, is_for_the_user
from medsweep.workers.crew import Crew
from medsweep.workers.nodes import live_nodes, possible_nodes
from medsweep.workers.placement import Placement, cpu_processes

_POLL_SECONDS = 1.0


def on_every_core(
    plan: Plan, crew: Crew, job: Callable[..., Result], cases: Sequence[tuple], on_poll: Callable[[], None]
) -> Iterator[tuple[int, Result]]:
    """Each case's number and `job(workbench, *case)`, as they finish. Ray repeats one whose process dies."""
    crew.connect()
    crew.dismiss_all()
    has_cpus = any(node.cpus for node in (*live_nodes(), *possible_nodes()))
    task = ray.remote(_alone_on_a_core).options(num_cpus=int(has_cpus))
    bench = crew.workbench(Placement(cpus=1))
    waiting, running = enumerate(cases), dict[Any, int]()
    try:
        while True:
            # Only as many as fit now: tasks that wait would have the autoscaler add GPU nodes for CPU work.
            cores = max(1, sum(cpu_processes(plan, node) for node in live_nodes()))
            for number, case in islice(waiting, max(0, min(cores, plan.max_devices or cores) - len(running))):
                running[task.remote(job, bench, *case)] = number
            if not running:
                return
            for done in ray.wait(list(running), timeout=_POLL_SECONDS)[0]:
                yield running.pop(done), ray.get(done)
            on_poll()
    except RayTaskError as error:
        raise error.cause if is_for_the_user(error.cause) else error from None
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)


def _alone_on_a_core(job: Callable[..., Result], bench: Workbench, *arguments: Any) -> Result:
    torch.set_num_threads(1)
    with text_withheld(bench.sweep):
        return job(bench, *arguments)
