"""Trials that do nothing, from the start of the command to the last verdict: ours in turn with Ray's `Tuner`."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.commands import Finished, new_home, run_module
from benchmarks.random_stays import random_shards
from benchmarks.timing import new_parser, spread, write_json
from medsweep.journal.status import read_state


def figures(finished: Finished, trials_ended: list[float]) -> dict[str, float]:
    return {
        "seconds": max(trials_ended) - finished.started,
        "of them before a trial ends": min(trials_ended) - finished.started,
        "seconds more until it exits": finished.ended - max(trials_ended),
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
    parser.add_argument("--trials", type=int, default=1000, help="we then run ten times as many, once")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sides: dict[str, Callable[[int], dict[str, float]]] = {
        "medsweep": ours,
        "Tuner with MLflow": partial(tuner, "mlflow"),
        "Tuner alone": partial(tuner, "none"),
    }
    turns = [*sides.items()] * options.rounds + [("medsweep, ten times the trials", lambda trials: ours(10 * trials))]
    results = defaultdict(list)
    for side, measure in turns:
        results[side].append(measure(options.trials))
        print(side, results[side][-1], flush=True)

    our_seconds = median(run["seconds"] for run in results["medsweep"])
    for side, runs in results.items():
        parts = "; ".join(f"{name} {spread([run[name] for run in runs], 2)}" for name in runs[0])
        print(f"{side}: {parts}; {median(run['seconds'] for run in runs) / our_seconds:.1f}× ours")
    write_json(options.json, results)


if __name__ == "__main__":
    main()
