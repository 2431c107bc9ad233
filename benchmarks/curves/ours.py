"""Our own coordinator and journal, on a task's curves."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import make_dataclass
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from ray import tune

from benchmarks.curves.tasks import RUNGS, Range, Task
from medsweep import Budget
from medsweep.driver.coordinator import Coordinator
from medsweep.journal.facts import Created, Fact, Learnt, Reported
from medsweep.journal.segments import write_segment
from medsweep.journal.writer import Journal
from medsweep.plan.options import Invocation, Options
from medsweep.plan.plan import Plan
from medsweep.space.space import Space
from medsweep.storage.layout import open_folder
from medsweep_models import Objective, Recipe

_OBJECTIVE = Objective("loss", "min")
_UNUSED: Any = SimpleNamespace()  # nothing trains, so there is no data and no network


class OurSearch:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.state, self._coordinator = journal.state, Coordinator(plan, journal)

    def take(self) -> tuple[str, Mapping[str, float], int] | None:
        trial = self._coordinator.take()
        return (trial.id, trial.drawn.config, trial.step) if trial else None

    def report(self, trial: str, step: int, loss: float) -> bool:
        report = Reported(trial, step, "completed" if step == RUNGS[-1] else "running", metrics={"loss": loss})
        report = report if math.isfinite(loss) else Reported(trial, step, "diverged")
        return self._coordinator.judge([report])[0].state == "running"


def plan_for(task: Task, search: str, scheduler: str, seed: int, trials: int, lessons: Sequence[Learnt] = ()) -> Plan:
    fields = [(name, int if one.is_whole else float, 0) for name, one in task.ranges.items()]
    recipe = Recipe(task.name, make_dataclass("Config", fields, frozen=True), (_OBJECTIVE,), _UNUSED)
    budget = Budget(trials, RUNGS[-1], RUNGS[0])
    return Plan(
        script=task.name,
        recipe=recipe,
        data=_UNUSED,
        data_request=None,
        space=Space(recipe.config, {name: _domain(one) for name, one in task.ranges.items()}),
        objective=_OBJECTIVE,
        budget=budget,
        preset=budget,
        bounds=(),
        search=search,
        scheduler=scheduler,
        by_default=(),
        seed=seed,
        workers=None,
        time_limit=None,
        stall_limit=None,
        options=Options(warm_start=[lesson.sweep for lesson in lessons]),
        invocation=Invocation(),
    )


@contextmanager
def journal_with(plan: Plan, facts: Sequence[Fact] = ()) -> Iterator[Journal]:
    identity = {"objective": _OBJECTIVE.name, "source": "", "data": "", "space": plan.space.describe(), "rungs": RUNGS}
    created = Created("", plan.script, plan.script, identity, _OBJECTIVE.direction, plan.space.swept, "", "")
    with TemporaryDirectory() as scratch:
        write_segment(open_folder(scratch), 0, [created, *facts])
        with closing(Journal(open_folder(scratch), created)) as journal:
            yield journal


def _domain(one: Range) -> Any:
    if one.is_whole:
        return (tune.lograndint if one.is_log else tune.randint)(int(one.low), int(one.high) + 1)
    return (tune.loguniform if one.is_log else tune.uniform)(one.low, one.high)
