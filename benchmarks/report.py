"""`medsweep report` on a made-up sweep of many trials: its time from the command's start, and its size."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.scripts.paper_size import sweep
from benchmarks.timing import new_parser, write_json
from medsweep.journal.facts import Created, Drawn, Ended, Fact, Reported, Started
from medsweep.journal.segments import write_segment
from medsweep.space.space import Space
from medsweep.storage.layout import sweep_folder
from medsweep.workers.messages import MOST_LOSS_POINTS
from medsweep_models import dgpvae

FACTS_IN_A_SEGMENT = 4


def made_up_facts(trials: int) -> list[Fact]:
    """The ICU sweep's space and rungs, with as many losses as it logs. Only β moves the score."""
    space, rungs, random = Space(dgpvae.Config, sweep.space), sweep.presets["full"].rungs, np.random.default_rng(0)
    identity = {"recipe": "dgpvae", "source": "", "space": space.describe(), "data": "", "objective": "auroc"}
    created = Created(
        "",
        "large",
        "",
        {**identity, "search": "random", "rungs": rungs, "seed": 0},
        "max",
        space.swept,
        "simulated",
        "",
    )
    facts: list[Fact] = [created, Started(trials, 0, "", {})]
    every = rungs[-1] // MOST_LOSS_POINTS
    for number in range(trials):
        trial, config, quality = f"t{number:04d}", space.values(space.random_draw(random)), random.random()
        facts.append(Drawn(trial, config, number, config))
        for passed, (before, rung) in enumerate(zip([0, *rungs], rungs, strict=False), 1):
            losses = {
                term: [(step, random.random()) for step in range(before, rung, every)] for term in ("nll", "kl", "loss")
            }
            metrics = {
                "auroc": 0.8 - 0.01 * np.log(config["beta"]) - 0.02 * quality + 0.01 * passed,
                "dci_estimate": random.random(),
            }
            goes_on = quality < 3**-passed
            facts.append(
                Reported(
                    trial,
                    rung,
                    "completed" if rung == rungs[-1] else "running" if goes_on else "pruned",
                    losses,
                    metrics,
                )
            )
            if not goes_on:
                break
    return [*facts, Ended("finished")]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEDSWEEP_STORAGE"] = scratch
        facts = made_up_facts(options.trials)
        for number, first in enumerate(range(0, len(facts), FACTS_IN_A_SEGMENT)):
            write_segment(sweep_folder("large"), number, facts[first : first + FACTS_IN_A_SEGMENT])
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "medsweep", "report", "large", "--out", scratch], check=True)
        seconds, size = time.perf_counter() - start, Path(scratch, "report.html").stat().st_size
    print(f"{options.trials:,} trials: {seconds:.1f} s, and {size / 1e6:.1f} MB of HTML")
    write_json(options.json, {"trials": options.trials, "seconds": seconds, "bytes": size})


if __name__ == "__main__":
    main()
