"""A whole ICU sweep, from the start of its command to a registered model: ours in turn with each peer."""

import os

from benchmarks.commands import new_home, run_module
from benchmarks.scripts.paper_size import sweep
from benchmarks.timing import new_parser, spread, write_json
from benchmarks.tracked import validation_histories
from medsweep.tracking.tracker import open_client
from medsweep.workers.ray.cluster import WORKER_ENVIRONMENT

OURS = {"medsweep": "benchmarks.scripts.paper_size", "medsweep in float32": "benchmarks.scripts.float32"}
PEERS = {"Optuna": "benchmarks.peers.optuna_sweep", "Tuner": "benchmarks.peers.tuner_sweep"}


def measure(module: str, flags: list[str]) -> dict[str, float]:
    """Every side's figures are read from its MLflow."""
    with new_home():
        os.environ.update(WORKER_ENVIRONMENT)  # our workers' allocator settings help theirs too
        started = run_module(module, *flags).started
        (version,), histories = open_client().search_model_versions(), validation_histories()
        return {
            "seconds": version.creation_timestamp / 1000 - started,
            "validation": float(version.tags["validation"]),
            "steps": sum(max((metric.step for metric in history), default=0) for history in histories),
        }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="a folder of ICU shards")
    parser.add_argument("--preset", choices=sweep.presets, default="quick")
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--steps", type=int, help="by default, the preset's")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--per-device", type=int, default=1, help="the peers' trials at once, as dgpvae_step finds")
    options = parser.parse_args()
    options.steps = options.steps or sweep.presets[options.preset].steps
    results: dict[str, list[dict[str, float]]] = {side: [] for side in (*OURS, *options.peers)}
    for seed in options.seeds:
        flags = [f"--{name}={vars(options)[name]}" for name in ("data", "preset", "trials", "steps")]
        flags.append(f"--seed={seed}")
        for side, runs in results.items():
            for_peers = [f"--script={OURS['medsweep']}", f"--per-device={options.per_device}"] * (side in PEERS)
            runs.append(measure((OURS | PEERS)[side], flags + for_peers))
            print(side, seed, runs[-1], flush=True)

    for side, runs in results.items():
        seconds, validation, steps = ([run[name] for run in runs] for name in runs[0])
        print(f"{side}: {spread(seconds, 0)} s; validation {spread(validation, 3)}; {spread(steps, 0)} steps")
        for name in OURS if side in PEERS else ():
            ratios = [theirs / ours["seconds"] for theirs, ours in zip(seconds, results[name], strict=True)]
            print(f"  {spread(ratios, 2)} times as long as {name}")
    write_json(options.json, results)


if __name__ == "__main__":
    main()
