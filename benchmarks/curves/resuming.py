"""The time to draw a trial in a long search, and to resume one: from reading its journal to its next trial."""

import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np

from benchmarks.curves.ours import OurSearch, journal_with, plan_for
from benchmarks.curves.replay import WORKERS
from benchmarks.curves.tasks import RUNGS, Task, load_tasks
from benchmarks.timing import new_parser, write_json
from medsweep.journal.facts import Created, Fact
from medsweep.journal.segments import write_segment
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.storage.layout import open_folder

_FACTS_IN_A_SEGMENT = 20


def search(task: Task, plan: Plan, trials: int) -> tuple[list[Fact], list[float]]:
    """Its facts, and the seconds of each take that drew a trial."""
    with journal_with(plan) as journal:
        ours, held, seconds = OurSearch(plan, journal), [], list[float]()
        while len(seconds) < trials:
            start = time.perf_counter()
            taken = ours.take()
            assert taken
            seconds += [time.perf_counter() - start] * (taken[2] == 0)
            held.append(taken)
            while len(held) == WORKERS:
                trial, config, step = held.pop(0)
                rung = next(rung for rung in RUNGS if rung > step)
                held += [(trial, config, rung)] * ours.report(trial, rung, task.loss(config, rung))
    return journal.history, seconds


def seconds_to_resume(plan: Plan, facts: list[Fact]) -> float:
    with TemporaryDirectory() as scratch:
        sweep = open_folder(scratch)
        for number, first in enumerate(range(0, len(facts), _FACTS_IN_A_SEGMENT)):
            write_segment(sweep, number, facts[first : first + _FACTS_IN_A_SEGMENT])
        start = time.perf_counter()
        with closing(Journal(sweep, cast(Created, facts[0]))) as journal:
            ours = OurSearch(plan, journal)
            drawn = len(journal.state.trials)
            while len(journal.state.trials) == drawn:
                ours.take()
            return time.perf_counter() - start


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("curves", type=Path, help="a folder with taskset.npz and yahpo_lcbench/")
    parser.add_argument("--methods", nargs="+", default=["gp+delayed", "tpe+delayed", "random+stopping"])
    parser.add_argument("--trials", type=int, nargs=2, default=[500, 5000])
    options = parser.parse_args()
    task, found = [*load_tasks(options.curves).values()][-1], {}
    for method in options.methods:
        searcher, scheduler = method.split("+")
        plan, resuming = plan_for(task, searcher, scheduler, 0, 1_000_000), []
        for trials in options.trials:
            facts, draws = search(task, plan, trials)
            resuming.append(median(seconds_to_resume(plan, facts) for _ in range(5)))
            mean, slow, slowest = 1000 * np.array([np.mean(draws), np.quantile(draws, 0.99), max(draws)])
            print(f"{method}, {trials:,} trials: resumes in {resuming[-1]:.2f} s. A draw takes {mean:.1f} ms", end="")
            print(f" on average, {slow:.0f} ms at the 99th percentile and {slowest:.0f} ms at most.")
        print(f"{method}: the longer search takes {resuming[1] / resuming[0]:.1f} times as long to resume.")
        found[method] = resuming
    write_json(options.json, found)


if __name__ == "__main__":
    main()
