"""The real coordinator and journal, with a formula in place of training."""

import contextlib
import random
import tempfile
from dataclasses import dataclass, field

from medsweep import Budget, Sweep
from medsweep.driver.coordinator import Coordinator
from medsweep.journal import writer
from medsweep.journal.facts import Reported
from medsweep.journal.segments import read_facts, segment_count, write_segment
from medsweep.journal.state import SweepState
from medsweep.plan.build import make_plan
from medsweep.plan.identity import identify
from medsweep.plan.options import Options
from medsweep.storage.layout import open_folder
from medsweep_models import Objective, Recipe
from tests import tiny


@dataclass(frozen=True)
class Optimiser:
    name: str = "adam"
    rate: float = 0.001


@dataclass(frozen=True)
class Config:
    x: float = 0.0
    y: float = 0.0
    width: int = 1
    kind: str = "a"
    clip: float | None = None
    pair: tuple[int, ...] = ()
    scales: tuple[float, ...] = ()
    optimiser: Optimiser = field(default_factory=Optimiser)

    def __post_init__(self):
        if self.kind == "odd" and self.width % 2 == 0:
            raise ValueError("an odd kind needs an odd width")


RECIPE = Recipe("formula", Config, (Objective("error", "min"),), tiny.TinyTrial)


def plan_of(data, space, trials=20, search=None, finalists=1, **options):
    budget = Budget(trials, steps=9, first_rung=1, finalists=finalists)
    return make_plan(Sweep(RECIPE, "hirid", space, {"full": budget}, search), Options(data=data, **options))


def search(plan, error, facts=None, at_once=1):
    """Goes on from these facts, and gives all facts at the end. `error(trial, step)` may also name a broken state."""
    facts = facts or [identify(plan)]
    with tempfile.TemporaryDirectory() as scratch:
        write_segment(sweep := open_folder(scratch), 0, facts)
        with contextlib.closing(writer.Journal(sweep, facts[0])) as journal:
            coordinator, held, order = Coordinator(plan, journal), [], random.Random(0)
            while True:
                while len(held) < at_once and (trial := coordinator.take()):
                    held.append(trial)
                if not held:
                    break
                trial = order.choice(held)
                step = next(rung for rung in plan.budget.rungs if rung > trial.step)
                if isinstance(found := error(trial, step), str):
                    report = Reported(trial.id, step, found, error="planted")
                else:
                    state = "completed" if step == plan.budget.steps else "running"
                    report = Reported(trial.id, step, state, {"loss": [(step, found)]}, {"error": found})
                if coordinator.judge([report], {one.id: one.step for one in held})[0].state != "running":
                    held.remove(trial)
        return read_facts(sweep, segment_count(sweep))


def searched(plan, error=lambda config: 0.0, **options):
    """The state at its end, where a trial's error depends only on its configuration."""
    return SweepState(search(plan, lambda trial, step: error(trial.drawn.config), **options))


def configs(state):
    return [trial.drawn.config for trial in state.search_trials]
