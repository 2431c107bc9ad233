"""Ray's `Tuner` at its quickest: ASHA, reused actors, and none of its own log files."""

import os
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from medsweep import Budget, settings
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.workers.ray import cluster


def fit(
    trainable: Callable[..., None], space: dict[str, Any], budget: Budget, samples: int = 1, callbacks: Any = None
) -> list[dict]:
    """Each trial's last report, with its `config`. The trainable reports `step` and `score`."""
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    asha = ASHAScheduler("step", "score", "max", budget.steps, budget.first_rung, REDUCTION_FACTOR)
    tune_config = tune.TuneConfig(scheduler=asha, num_samples=samples, reuse_actors=True)
    run_config = tune.RunConfig(storage_path=str(settings.home()), verbose=0, callbacks=callbacks)
    with cluster.connection():
        results = tune.Tuner(trainable, param_space=space, tune_config=tune_config, run_config=run_config).fit()
    if results.errors:
        raise results.errors[0]
    return [results[number].metrics or {} for number in range(len(results))]
