"""How many devices one driver keeps busy. A simulation: no device trains.

The driver is the real one, with its coordinator, journal, MLflow and calls through Ray. Its workers are stand-ins,
which sleep for as long as trials took in a short recording on this machine, and report those trials' scores.
"""

import asyncio
import itertools
import threading
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import ray
import torch

from benchmarks import in_process
from benchmarks.commands import new_home
from benchmarks.scripts.paper_size import sweep
from benchmarks.timing import new_parser, write_json
from medsweep.driver.run import drive
from medsweep.journal.facts import Reported, TrialState
from medsweep.journal.state import TrialRecord
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.plan.plan import Plan
from medsweep.workers.devices import Placement
from medsweep.workers.messages import StepResult, TrialSpec
from medsweep.workers.ray import cluster
from medsweep.workers.ray.actor import ActorHandle
from medsweep.workers.ray.backend import RayBackend
from medsweep.workers.worker import WorkerContext

_FED = 0.9  # the busy share below which no more devices are tried


@dataclass
class _Replayed:
    spec: TrialSpec
    like: Reported  # a recorded trial's first report
    luck: float  # breaks ties with the other replays of that trial
    step: int
    reported_step: int

    @property
    def next_stop(self) -> int:
        return next(stop for stop in self.spec.stops if stop > self.step)

    def report(self) -> Reported:
        points = [(step, 1.0) for step in range(self.reported_step, self.step, self.spec.log_every)]
        self.reported_step = self.step
        state: TrialState = "completed" if self.step == self.spec.stops[-1] else "running"
        metrics = {name: value + self.luck for name, value in self.like.metrics.items()}
        return Reported(self.spec.trial, self.step, state, dict.fromkeys(self.like.losses, points), metrics)


class Devices:
    """One actor stands in for them all."""

    def __init__(self, recording: Sequence[Reported], speed_up: float) -> None:
        self._recording, self._speed_up, self._random = recording, speed_up, np.random.default_rng(0)
        self._held: dict[int, dict[str, _Replayed]] = {}
        self._busy: list[tuple[float, float]] = []

    async def start(self, device: int) -> int:
        self._held[device] = {}
        return 1

    async def advance(self, device: int, admit: Sequence[TrialSpec], drop: Sequence[str], seconds: float) -> StepResult:
        held = self._held[device]
        for name in drop:
            del held[name]
        for new in admit:
            like = self._recording[int(self._random.integers(len(self._recording)))]
            # The first trials start part-way, or every device would reach its rungs at the same moment.
            step = new.checkpoint or (0 if drop else int(self._random.integers(new.stops[0])))
            held[new.trial] = _Replayed(new, like, self._random.normal(0, 0.005), step, new.checkpoint)
        step_seconds = sum(trial.like.device_seconds / trial.like.step for trial in held.values()) / self._speed_up
        steps = min(max(1, int(seconds / step_seconds)), *(t.next_stop - t.step for t in held.values()))
        self._busy.append((time.time(), time.time() + steps * step_seconds))
        await asyncio.sleep(steps * step_seconds)
        for trial in held.values():
            trial.step += steps
        reports = [trial.report() for trial in held.values() if trial.step in trial.spec.stops]
        return StepResult(reports, {name: trial.step for name, trial in held.items()}, steps * len(held), [])

    async def busy_share(self, since: float, until: float) -> float:
        busy = sum(max(0, min(end, until) - max(start, since)) for start, end in self._busy)
        return busy / (until - since) / len(self._held)


class StandIn(ActorHandle):
    def __init__(self, devices: Any, number: int) -> None:
        self._actor, self._number = devices, number

    def call(self, method: str, *arguments: Any) -> Any:
        return super().call(method, self._number, *arguments)

    def stop(self) -> None:
        pass


class StandInBackend(RayBackend):
    """Interrupts the sweep at `until`."""

    def __init__(self, devices: Any, count: int, until: float, plan: Plan) -> None:
        super().__init__(plan)
        self._actor, self._count, self._until, self._numbers = devices, count, until, itertools.count()

    def placements(self) -> tuple[list[Placement], list[Placement]]:
        if time.time() > self._until:
            raise KeyboardInterrupt
        return [Placement(cpus=1, gpus=1)] * self._count, []

    def start(self, sweep_id: str, context: WorkerContext) -> StandIn:
        return StandIn(self._actor, next(self._numbers))


def busy_share(plan: Plan, recording: Sequence[TrialRecord], count: int, options: Namespace) -> float:
    actor: Any = ray.remote(Devices).options(max_concurrency=2 * count)
    devices = actor.remote([trial.reports[0] for trial in recording], options.speed_up)
    ray.get(devices.start.remote(0))
    until = time.time() + options.warm_up + options.seconds
    backend = partial(StandInBackend, devices, count, until)
    with new_home(), patch("medsweep.driver.run.RayBackend", backend):
        with suppress(KeyboardInterrupt):
            drive(plan)
        for thread in threading.enumerate():
            if thread.name == "mlflow":
                thread.join()  # its last write needs the home
    return ray.get(devices.busy_share.remote(until - options.seconds, until))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="a folder of ICU shards, for the recording")
    parser.add_argument("--devices", type=int, nargs="+", default=[512, 1024, 2048, 4096])
    parser.add_argument("--pack", type=int, default=1, help="trials on each device")
    parser.add_argument("--speed-up", type=float, default=1, help="of a device over the recording")
    parser.add_argument("--seconds", type=float, default=40, help="to watch each number of devices")
    parser.add_argument("--warm-up", type=float, default=15, help="the seconds before that")
    parser.add_argument("--recorded", type=int, nargs=2, default=[8, 100], metavar=("TRIALS", "STEPS"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    full = sweep.presets["full"]
    plan = make_plan(sweep, Options(data=options.data, trials=1_000_000, pack=options.pack))
    recording = in_process.train(
        replace(plan, budget=replace(full, trials=options.recorded[0], steps=options.recorded[1]))
    ).search_trials
    step_seconds = fmean(trial.reports[0].device_seconds / trial.step for trial in recording) / options.speed_up
    shares = {}
    with cluster.connection():
        for count in options.devices:
            shares[count] = busy_share(plan, recording, count, options)
            if shares[count] < _FED:
                break
    print(f"Simulated: packs of {options.pack} at {1000 * step_seconds:.3g} ms a trial-step, on the rungs of full")
    for count, share in shares.items():
        print(f"{count:5} devices: {share:.1%} busy")
    write_json(options.json, {"simulated": True, "step_seconds": step_seconds, "busy_shares": shares})


if __name__ == "__main__":
    main()
