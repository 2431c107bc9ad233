"""Optuna and Syne Tune with their own defaults, on our rungs.

A diverged trial is told to them as the task's worst loss, since both would learn nothing from a failure.
"""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from benchmarks.curves.tasks import RUNGS, Task


class OptunaHyperband:
    def __init__(self, task: Task, seed: int) -> None:
        import optuna
        from optuna.distributions import FloatDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._states, self._worst = optuna.trial.TrialState, _worst(task)
        self._study = optuna.create_study(
            study_name=str(seed),  # which decides each trial's bracket
            sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True),
            pruner=optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1]),
        )
        self._space: dict[str, Any] = {
            name: IntDistribution(int(one.low), int(one.high), one.is_log)
            if one.is_whole
            else FloatDistribution(one.low, one.high, one.is_log)
            for name, one in task.ranges.items()
        }
        self._trials: dict[str, Any] = {}

    def take(self) -> tuple[str, Mapping[str, float], int]:
        trial = self._trials[name := f"{len(self._trials):05d}"] = self._study.ask(self._space)
        return name, trial.params, 0

    def report(self, trial: str, step: int, loss: float) -> bool:
        asked, has_diverged = self._trials[trial], not math.isfinite(loss)
        asked.report(self._worst if has_diverged else loss, step)
        if step == RUNGS[-1] and not has_diverged:
            self._study.tell(asked, loss)
        elif has_diverged or asked.should_prune():
            self._study.tell(asked, state=self._states.PRUNED)
        else:
            return True
        return False


class SyneTuneCQR:
    """It needs `pip install syne-tune huggingface_hub`."""

    def __init__(self, task: Task, seed: int) -> None:
        from syne_tune import config_space
        from syne_tune.optimizer.baselines import ASHACQR

        space = {
            name: getattr(config_space, "log" * one.is_log + ("randint" if one.is_whole else "uniform"))(
                one.low, one.high
            )
            for name, one in task.ranges.items()
        }
        np.random.seed(seed)
        self._scheduler = ASHACQR(space, "loss", "step", RUNGS[-1], random_seed=seed, grace_period=RUNGS[0])
        self._worst, self._trials = _worst(task), dict[str, Any]()

    def take(self) -> tuple[str, Mapping[str, float], int]:
        from syne_tune.backend.trial_status import Trial

        trial = Trial(len(self._trials), self._scheduler.suggest().config, datetime.now())
        self._scheduler.on_trial_add(trial)
        self._trials[name := f"{trial.trial_id:05d}"] = trial
        return name, trial.config, 0

    def report(self, trial: str, step: int, loss: float) -> bool:
        result = {"loss": loss if math.isfinite(loss) else self._worst, "step": step}
        return self._scheduler.on_trial_result(self._trials[trial], result) == "CONTINUE" and math.isfinite(loss)


def _worst(task: Task) -> float:
    return float(task.final_losses[np.isfinite(task.final_losses)].max())
