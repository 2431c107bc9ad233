"""The seconds until a trial of the ICU sweep first reaches a validation score: ours beside Optuna's TPE and Hyperband.

One score is the median, over sweep seeds, of the best with which Optuna ends. Some of its own sweeps never reach that,
so the other is the lowest. Each side then sweeps again on another seed: ours with --warm-start, and Optuna from its
first best trial. Times are from the command's start. Ours uses bfloat16 where the device has it, and Optuna float32.
"""

import math
import os
from statistics import median

from benchmarks.commands import new_home, run_module
from benchmarks.timing import new_parser, spread, write_json
from benchmarks.tracked import validation_histories
from medsweep.workers.ray.cluster import WORKER_ENVIRONMENT

SCRIPT = "sweeps.dgpvae_hirid"
SWEEPS = ("cold", "second")

_NEXT_SEED = 100

Report = tuple[float, int, float]  # seconds, step and score


def reports_of(module: str, *flags: str) -> list[Report]:
    """Those that the command adds to the home's MLflow."""
    started = run_module(module, *flags).started
    reports = ((one.timestamp / 1000 - started, one.step, one.value) for own in validation_histories() for one in own)
    return sorted(report for report in reports if report[0] > 0)


def both_sweeps(side: str, seed: int, flags: list[str]) -> dict[str, list[Report]]:
    if side == "Optuna":
        command = ["benchmarks.peers.optuna_search", f"--script={SCRIPT}", "--per-device=1", *flags]
        first, second = list[str](), list[str]()
    else:
        command = [SCRIPT, "--confirm=0", "--no-test", *flags]
        first, second = ["--name=first"], ["--name=second", "--warm-start", "first"]
    with new_home() as home:
        os.environ.update(WORKER_ENVIRONMENT, XDG_CACHE_HOME=str(home))  # so that a cold sweep compiles
        cold = reports_of(*command, f"--seed={seed}", *first)
        return {"cold": cold, "second": reports_of(*command, f"--seed={seed + _NEXT_SEED}", *second)}


def final_score(reports: list[Report]) -> float:
    return max((step, score) for _, step, score in reports)[1]


def seconds_to(target: float, reports: list[Report]) -> float:
    """At any rung. Infinite if it is never reached."""
    return next((seconds for seconds, _, score in reports if score >= target), math.inf)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="a folder of ICU shards")
    parser.add_argument("--trials", type=int, default=64, help="Optuna's, which set the score to reach")
    parser.add_argument("--our-trials", type=int, default=256, help="as many as take no longer than Optuna's")
    parser.add_argument("--steps", type=int, default=360)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    flags = [f"--data={options.data}", "--preset=quick", f"--steps={options.steps}"]
    trials = {"medsweep": options.our_trials, "Optuna": options.trials}
    runs: dict[str, list[dict[str, list[Report]]]] = {"medsweep": [], "Optuna": []}
    for seed in options.seeds:
        for side, own in runs.items():
            own.append(both_sweeps(side, seed, [*flags, f"--trials={trials[side]}"]))

    figures: dict[str, dict[str, object]] = {}
    for sweep in SWEEPS:
        finals = {side: [final_score(run[sweep]) for run in own] for side, own in runs.items()}
        figures[sweep] = {"finals": finals}
        for side, own in runs.items():
            ends = spread([run[sweep][-1][0] for run in own])
            print(f"{sweep}: {side} ends with {spread(finals[side], 4)} after {ends} s")
        for name, target in {"median": median(finals["Optuna"]), "lowest": min(finals["Optuna"])}.items():
            seconds = {side: [seconds_to(target, run[sweep]) for run in own] for side, own in runs.items()}
            ratio = median(seconds["Optuna"]) / median(seconds["medsweep"])
            times = "; ".join(f"{side} {spread(own)} s" for side, own in seconds.items())
            print(f"  Optuna's {name}, {target:.4f}, is reached {ratio:.2f}× sooner: {times}")
            figures[sweep][name] = {"target": target, "ratio": ratio, "seconds": seconds}
    write_json(options.json, {**figures, "reports": runs})


if __name__ == "__main__":
    main()
