"""Replays stored learning curves through our coordinator and through Optuna and Syne Tune, on equal budgets.

A search's regret after so many steps is that of its best completed trial: 0 at the best of 20,000 random settings,
and 1 at their median. The target is the mean regret at which random search with stopping ASHA ends.
"""

from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from benchmarks.curves.runs import least_losses
from benchmarks.curves.tasks import load_tasks, task_names
from benchmarks.timing import new_parser, write_json
from medsweep.plan.build import DEFAULT_SCHEDULER, DEFAULT_SEARCH

BASELINE, DEFAULT = "random+stopping", f"{DEFAULT_SEARCH}+{DEFAULT_SCHEDULER}"
METHODS = ["random+delayed", "tpe+delayed", "gp+stopping", "gp+promotion", "optuna", "syne-tune"]
METHODS += [f"{DEFAULT}+{start}" for start in ("related", "unrelated", "misleading")]


def regrets(folder: Path, method: str, name: str, seed: int, budget: int, kept: Path | None) -> np.ndarray:
    file = kept and kept / f"{method}-{name}-{seed}-{budget}.npy"
    losses = np.load(file) if file and file.exists() else least_losses(folder, method, name, seed, budget)
    if file:
        np.save(file, losses)
    return load_tasks(folder)[name].regret(losses)


def steps_to(target: float, curves: np.ndarray) -> int | None:
    reached = np.flatnonzero(curves.mean((0, 1)) <= target)
    return int(reached[0]) if len(reached) else None


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("curves", type=Path, help="a folder with taskset.npz and yahpo_lcbench/")
    parser.add_argument("--part", choices=["reporting", "tuning"], default="reporting", help="of the tasks")
    parser.add_argument("--tasks", type=int, help="only the first so many")
    parser.add_argument("--methods", nargs="*", default=METHODS, help="beside the baseline and the default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=1000, help="the budget of each search")
    parser.add_argument("--keep", type=Path, help="a folder that keeps each search, so that it runs once")
    parser.add_argument("--cores", type=int, default=-1)
    options = parser.parse_args()
    names, found = task_names(options.curves, options.part)[: options.tasks], {}
    for method in dict.fromkeys([BASELINE, DEFAULT, *options.methods]):
        cases = [(method, name, seed, options.steps, options.keep) for name in names for seed in range(options.seeds)]
        curves = Parallel(options.cores)(delayed(regrets)(options.curves, *case) for case in cases)
        found[method] = np.reshape(curves, (len(names), options.seeds, -1))
    target, marks = found[BASELINE].mean((0, 1))[-1], [options.steps // 3, 2 * options.steps // 3, options.steps]
    print(f"{len(names)} tasks, {options.seeds} seeds. Mean regret, and its 95% interval over tasks beside {DEFAULT}:")
    print(
        "| |",
        " | ".join(f"at {mark:,} steps" for mark in marks),
        f"| final, less the default's | steps to {target:.3f} |",
    )
    for method, curves in found.items():
        differences = (curves - found[DEFAULT])[:, :, -1].mean(1)
        margin = stats.t.ppf(0.975, len(names) - 1) * stats.sem(differences)
        at_marks = " | ".join(f"{curves[:, :, mark].mean():.3f}" for mark in marks)
        print(f"| {method} | {at_marks} | {differences.mean():+.3f} ± {margin:.3f} | {steps_to(target, curves)} |")
    write_json(options.json, {method: curves.mean((0, 1)).tolist() for method, curves in found.items()})


if __name__ == "__main__":
    main()
