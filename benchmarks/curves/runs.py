"""One method on one task, with one seed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.curves.ours import OurSearch, journal_with, plan_for
from benchmarks.curves.peers import OptunaHyperband, SyneTuneCQR
from benchmarks.curves.replay import Search, replay
from benchmarks.curves.tasks import Task, load_tasks, related_task
from medsweep.journal.facts import Learnt
from medsweep.plan.build import DEFAULT_SCHEDULER, DEFAULT_SEARCH
from medsweep.plan.warm_start import lesson_of

PEERS: dict[str, Callable[[Task, int], Search]] = {"optuna": OptunaHyperband, "syne-tune": SyneTuneCQR}
_ENDLESS = 1_000_000  # trials: the budget of steps ends each search
_EARLIER_SEED = 1000


def least_losses(folder: Path, method: str, name: str, seed: int, budget: int) -> np.ndarray:
    """`method` is a peer, or SEARCH+SCHEDULER, or that and +related, +unrelated or +misleading for a warm start."""
    task = load_tasks(folder)[name]
    if method in PEERS:
        return replay(task, PEERS[method](task, seed), budget)
    search, scheduler, *start = method.split("+")
    lessons = [_lesson(folder, name, kind, seed, budget) for kind in start]
    plan = plan_for(task, search, scheduler, _own_seed(folder, name, seed), _ENDLESS, lessons)
    with journal_with(plan, lessons) as journal:
        return replay(task, OurSearch(plan, journal), budget)


def _own_seed(folder: Path, name: str, seed: int) -> int:
    """Tasks share a space, and would otherwise share their first draws."""
    return seed * len(load_tasks(folder)) + list(load_tasks(folder)).index(name)


@cache
def _lesson(folder: Path, name: str, kind: str, seed: int, budget: int) -> Learnt:
    """Of a default sweep with the same budget."""
    task = load_tasks(folder)[name]
    if kind == "unrelated":
        family = [other for other in load_tasks(folder).values() if other.ranges == task.ranges and other is not task]
        earlier = family[np.random.default_rng(_own_seed(folder, name, seed)).integers(len(family))]
    else:
        earlier = related_task(folder, task) if kind == "related" else _reversed(related_task(folder, task))
    plan = plan_for(earlier, DEFAULT_SEARCH, DEFAULT_SCHEDULER, _EARLIER_SEED + _own_seed(folder, name, seed), _ENDLESS)
    with journal_with(plan) as journal:
        replay(earlier, OurSearch(plan, journal), budget)
    return lesson_of(earlier.name, journal.state, plan.goal)


def _reversed(task: Task) -> Task:
    return replace(task, losses=lambda settings, step: -task.losses(settings, step))
