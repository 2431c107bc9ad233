"""Trials that do nothing, from the start of the command to the last verdict and the exit: ours beside Ray's `Tuner`."""

import json
from collections import defaultdict
from functools import partial

from benchmarks.commands import Finished, new_home, run_module
from benchmarks.random_stays import random_shards
from benchmarks.timing import new_parser, spread, write_json
from medsweep.journal.status import read_state

TUNERS = {"mlflow": "Tuner with MLflow", "none": "Tuner alone"}
TO_THE_EXIT = "seconds until it exits"  # by when MLflow has every run, and our report is written


def figures(finished: Finished, trials_ended: list[float]) -> dict[str, float]:
    return {
        "seconds": max(trials_ended) - finished.started,
        "of them before a trial ends": min(trials_ended) - finished.started,
        "seconds more until it exits": finished.ended - max(trials_ended),
        TO_THE_EXIT: finished.seconds,
        "peak GiB": finished.peak_gibibytes,
    }


def ours(trials: int) -> dict[str, float]:
    with new_home() as home:
        random_shards(home / "shards")
        flags = [f"--data={home / 'shards'}", f"--trials={trials}", "--name=no-op", "--no-test"]
        finished = run_module("benchmarks.scripts.no_op", *flags, watch_memory=True)
        return figures(finished, [trial.reports[-1].time for trial in read_state("no-op").search_trials])


def tuner(tracker: str, trials: int) -> dict[str, float]:
    with new_home() as home:
        finished = run_module("benchmarks.peers.tuner_no_op", trials, tracker, home / "times", watch_memory=True)
        return figures(finished, json.loads((home / "times").read_bytes()))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="in each round")
    parser.add_argument("--many", type=int, default=10_000, help="the trials of one more run of ours; 0 skips it")
    parser.add_argument("--trackers", nargs="*", choices=TUNERS, default=list(TUNERS), help="Tuner's")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sides = {"medsweep": partial(ours, options.trials)}
    sides |= {TUNERS[tracker]: partial(tuner, tracker, options.trials) for tracker in options.trackers}
    turns = [*sides.items()] * options.rounds
    turns += [(f"medsweep, {options.many:,} trials", partial(ours, options.many))] * bool(options.many)
    results = defaultdict(list)
    for side, measure in turns:
        results[side].append(measure())
        print(side, results[side][-1], flush=True)

    def times_ours(side: str, name: str) -> list[float]:
        return [run[name] / our[name] for run, our in zip(results[side], results["medsweep"], strict=True)]

    for side, runs in results.items():
        parts = "; ".join(f"{name} {spread([run[name] for run in runs], 2)}" for name in runs[0])
        print(f"{side}: {parts}")
    ratios = {side: {name: times_ours(side, name) for name in ("seconds", TO_THE_EXIT)} for side in [*sides][1:]}
    for side, ratio in ratios.items():
        last_trial, exit = map(spread, ratio.values())
        print(f"{side}: {last_trial} times ours to the last trial, and {exit} to the exit, with MLflow caught up")
    write_json(options.json, {"runs": results, "times ours": ratios})


if __name__ == "__main__":
    main()
