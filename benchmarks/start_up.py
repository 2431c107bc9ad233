"""How long the commands take to answer, and a script to reach its first training step with a new MLflow database.

The yardstick is the time from a process's start until it has imported torch, Ray Tune and MLflow.
"""

import subprocess
import sys
import time
from collections import defaultdict

from benchmarks.commands import new_home, run_module
from benchmarks.scripts.timed import spans_by_worker
from benchmarks.timing import new_parser, spread, write_json

IMPORTS = "importing torch, Tune and MLflow"
BACKENDS = {"in process": ["--in-process"], "with Ray": []}

_ONE_STEP = ["--preset=quick", "--trials=2", "--steps=1", "--confirm=0", "--no-test", "--name=start"]


def seconds_to_import() -> float:
    """Without the interpreter's exit, which a first step does not wait for either."""
    code = "import torch, ray.tune, mlflow, os, time; print(time.time(), flush=True); os._exit(0)"
    started = time.time()
    return float(subprocess.check_output([sys.executable, "-c", code]).split()[-1]) - started


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="as a sweep's --data")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    options = parser.parse_args()
    seconds, ratios = defaultdict(list), defaultdict(list)
    for _ in range(options.rounds):
        for backend in options.backends:
            with new_home():
                seconds[IMPORTS].append(imports := seconds_to_import())
                flags = [f"--data={options.data}", *_ONE_STEP, *BACKENDS[backend]]
                script = run_module("benchmarks.scripts.timed", *flags)
                first_step = min(spans[0][2] for spans in spans_by_worker()) - script.started
                seconds[f"first training step {backend}"].append(first_step)
                ratios[backend].append(first_step / imports)
                seconds["medsweep --help"].append(run_module("medsweep", "--help").seconds)
                seconds["medsweep status"].append(run_module("medsweep", "status", "start").seconds)
    for name, times in seconds.items():
        print(f"{name}: {spread(times, 2)} s")
    for backend, values in ratios.items():
        print(f"first training step {backend}: {spread(values, 2)} times the imports")
    write_json(options.json, {"seconds": seconds, "times the imports": ratios})


if __name__ == "__main__":
    main()
