"""The best confirmed score against the steps that the search has spent, for each searcher and scheduler.

At each mark, the search's leaders so far are confirmed as the ICU sweep's preset would. The paper's configuration
stays out of it, and the confirmation's steps, which are the same for all, are not counted.
"""

from argparse import Namespace
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from benchmarks import in_process
from benchmarks.processes import on_each_core
from benchmarks.timing import new_parser, write_json
from medsweep.journal.facts import Drawn
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.space.seeds import confirmation_seed
from sweeps.dgpvae_hirid import sweep


def leaders_after(search: SweepState, steps: int) -> list[str]:
    trials = search.search_trials
    earlier = SweepState([search.created, *(trial.drawn for trial in trials)])
    for report in sorted((report for trial in trials for report in trial.reports), key=lambda report: report.time):
        if sum(trial.step for trial in earlier.search_trials) < steps:
            earlier.apply(report)
    return [trial.id for trial in Ranking(earlier).leaders()]


def search_and_confirm(options: Namespace, method: str, seed: int) -> dict[str, Any]:
    (searcher, scheduler), marks = method.split("+"), options.marks
    budget = sweep.presets[options.preset].overridden(trials=100_000, steps=options.steps)
    asked = Options(data=options.data, search=searcher, scheduler=scheduler, seed=seed, pack=options.pack)
    plan = make_plan(replace(sweep, presets={"full": budget}), asked)
    search = in_process.train(plan, most_steps=max(marks))
    leaders = {mark: leaders_after(search, mark)[: budget.finalists] for mark in marks}
    confirming = [
        Drawn(f"{name}-{number}", search.trials[name].drawn.config, confirmation_seed(seed, number), candidate=name)
        for name in sorted({name for names in leaders.values() for name in names})
        for number in range(budget.seeds)
    ]
    confirmed = in_process.train(replace(plan, budget=replace(budget, trials=0)), confirming).confirmations
    scores = {
        mark: max(fmean(trial.score or 0 for trial in confirmed[name]) for name in names)
        for mark, names in leaders.items()
    }
    return {"method": method, "seed": seed, "trials": len(search.trials), "scores": scores}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="a folder of ICU shards")
    parser.add_argument("--preset", choices=sweep.presets, default="quick")
    parser.add_argument("--steps", type=int, help="of the longest trial; by default, the preset's")
    parser.add_argument("--pack", type=int, help="by default, what a sweep would choose")
    parser.add_argument("--marks", type=int, nargs="+", default=[3000, 6000], help="in trial-steps")
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 101), metavar="N")
    parser.add_argument("--methods", nargs="+", default=["random+stopping", "gp+delayed"], metavar="SEARCH+SCHEDULER")
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    cases = [(options, method, seed) for seed in range(options.seeds) for method in options.methods]
    results = list(on_each_core(search_and_confirm, cases, options.cores))
    print("| mean ± sd |", " | ".join(f"{mark:,} steps" for mark in options.marks), "|")
    for method in options.methods:
        at_marks = ([r["scores"][mark] for r in results if r["method"] == method] for mark in options.marks)
        print(f"| {method} |", " | ".join(f"{fmean(scores):.4f} ± {stdev(scores):.4f}" for scores in at_marks), "|")
    write_json(options.json, {"results": results})


if __name__ == "__main__":
    main()
