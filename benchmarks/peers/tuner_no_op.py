"""So many trials that do nothing, on Ray's `Tuner`. To its advantage, it keeps no checkpoints."""

import json
import sys
import time
from pathlib import Path

from ray import tune

from benchmarks.peers import tuner
from benchmarks.scripts.no_op import BUDGET, SPACE
from medsweep import settings


def main(trials: str, tracker: str, times_file: str) -> None:
    rungs, callbacks = BUDGET.rungs, []
    if tracker == "mlflow":
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callbacks.append(MLflowLoggerCallback(settings.tracking_uri(), experiment_name="no-op"))

    def trainable(config: dict) -> None:
        for step in rungs:
            tune.report({"step": step, "score": config["x"], "at": time.time()})

    results = tuner.fit(trainable, SPACE, BUDGET, int(trials), callbacks)
    Path(times_file).write_text(json.dumps([result["at"] for result in results]), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
