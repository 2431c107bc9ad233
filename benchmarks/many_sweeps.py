"""`medsweep list` over many large sweeps, and how fast MLflow catches up with one. The sweeps are made up."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.report import FACTS_IN_A_SEGMENT, made_up_facts
from benchmarks.timing import new_parser, spread, write_json
from medsweep.journal.facts import Created, Fact
from medsweep.journal.segments import write_segment
from medsweep.journal.writer import Journal
from medsweep.storage.layout import sweep_folder
from medsweep.tracking.sync import MlflowSync
from medsweep.tracking.tracker import Tracker


def store(name: str, facts: list[Fact]) -> Journal:
    created = facts[0]
    assert isinstance(created, Created)
    facts = [created := replace(created, id=name, name=name, model_name="made-up"), *facts[1:]]
    for number, first in enumerate(range(0, len(facts), FACTS_IN_A_SEGMENT * 16)):
        write_segment(sweep_folder(name), number, facts[first : first + FACTS_IN_A_SEGMENT * 16])
    return Journal(sweep_folder(name), created)


def seconds_to_list() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "medsweep", "list"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def runs_a_second(name: str, facts: list[Fact]) -> float:
    journal, tracker = store(name, facts), Tracker("made-up")
    start = time.perf_counter()
    assert MlflowSync(tracker, journal).close()
    seconds = time.perf_counter() - start
    journal.close()
    return len(journal.state.trials) / seconds


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--trials", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    facts, results = made_up_facts(options.trials), {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"MEDSWEEP_HOME": scratch, "MEDSWEEP_STORAGE": f"{scratch}/storage", "MLFLOW_TRACKING_URI": ""}
        if options.sweeps:
            for number in range(options.sweeps):
                store(f"sweep-{number}", facts).close()  # as a driver leaves it
            results["seconds to list"] = [seconds_to_list() for _ in range(options.rounds)]
            for summary in Path(scratch).rglob("summary.json"):
                summary.unlink()
            results["seconds to list an earlier release's, the first time"] = [seconds_to_list()]
        results["runs a second into SQLite"] = [runs_a_second(f"synced-{n}", facts) for n in range(options.rounds)]
    for name, values in results.items():
        print(f"{name}: {spread(values, 2)}")
    write_json(options.json, results)


if __name__ == "__main__":
    main()
