"""The whole driver in this process: one real worker's loop stands in for Ray's."""

from medsweep.stages import course, measure, run
from medsweep.workers import cluster
from medsweep.workers.actor import Workbench
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import Assignment
from medsweep.workers.placement import Placement


class LocalCrew:
    seats = ()

    def __init__(self, plan, sweep):
        self.bench = Workbench(plan.recipe, plan.data, plan.objective, sweep, "cpu", Placement(cpus=1))

    def describe(self):
        return "this process"

    def connect(self):
        pass

    hire_ahead = close = connect


class LocalPool:
    def __init__(self, plan, crew, check_still_driving):
        self.crew, self._rungs = crew, plan.budget.rungs

    def train(self, coordinator, pace, on_turns):
        bench = self.crew.bench
        loop = TrainingLoop(bench.recipe, bench.data, bench.objective.name, bench.sweep, bench.device)
        while trial := coordinator.take():
            admit = [Assignment.of(trial, self._rungs)]
            while trial.state == "running":
                for report in loop.advance(admit, []).reports:
                    coordinator.judge(report)
                admit = []
            loop.advance([], [trial.id])

    def run(self, job, *arguments):
        return job(self.crew.bench, *arguments)

    def run_aside(self, job, *arguments):
        return lambda: self.run(job, *arguments)


def on_this_core(plan, crew, job, cases, on_poll):
    return enumerate(job(crew.bench, *case) for case in cases)


def drive_without_ray(monkeypatch):
    monkeypatch.setattr(cluster, "connect", lambda: False)  # a comparison connects once, for all its cells
    monkeypatch.setattr(run, "Crew", LocalCrew)
    monkeypatch.setattr(course, "Pool", LocalPool)
    monkeypatch.setattr(measure, "on_every_core", on_this_core)
    monkeypatch.setattr("medsweep.journal.writer.SECONDS_BETWEEN_SEGMENTS", 0)
