"""What the peers share: a trial that logs itself to MLflow, then confirmation, the test and registration.

They get our own seeds, so that luck favours no side. To their advantage, they keep no checkpoint at a rung.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from multiprocessing import get_context
from statistics import fmean
from typing import Any

import torch
from mlflow.entities import Metric, Param
from threadpoolctl import threadpool_limits

from medsweep import Sweep
from medsweep.driver.stages.evaluate import score_rows
from medsweep.driver.stages.export import export_on
from medsweep.journal.facts import PAPER
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.plan.plan import Plan
from medsweep.space.configs import Values, config_values, make_config
from medsweep.space.seeds import confirmation_seed, search_seed
from medsweep.storage.checkpoints import save_checkpoint
from medsweep.storage.layout import model_folder, sweep_folder
from medsweep.storage.results import save_score
from medsweep.tracking.content import milliseconds, parameters
from medsweep.tracking.tracker import Tracker
from medsweep.workers.devices import Placement, local_device
from medsweep.workers.messages import TrialSpec, log_interval
from medsweep.workers.worker import WorkerContext

NAME = "peer"


@dataclass(frozen=True)
class Study:
    script: str  # the module whose `sweep` gives the model, space and budget
    data: str
    preset: str
    trials: int
    steps: int
    seed: int
    per_device: int  # trials at once on each GPU, or on each core

    @classmethod
    def from_arguments(cls) -> "Study":
        parser = argparse.ArgumentParser()
        for name, kind in cls.__annotations__.items():
            parser.add_argument(f"--{name.replace('_', '-')}", type=kind, required=True)
        os.environ["OMP_NUM_THREADS"] = "1"  # as Ray does
        threadpool_limits(1, "blas")
        return cls(**vars(parser.parse_args()))

    @property
    def processes(self) -> int:
        return self.per_device * (torch.cuda.device_count() or os.cpu_count() or 1)

    def pool(self) -> ProcessPoolExecutor:
        """Forked where that is safe, so that they import nothing again."""
        can_fork = sys.platform == "linux" and not torch.cuda.device_count()
        return ProcessPoolExecutor(self.processes, get_context("fork" if can_fork else "spawn"))


def sweep_of(study: Study) -> Sweep:
    sweep: Sweep = import_module(study.script).sweep
    return sweep


@cache  # so a process reads the data once
def plan_of(study: Study) -> Plan:
    options = Options(data=study.data, preset=study.preset, trials=study.trials, steps=study.steps, seed=study.seed)
    return make_plan(sweep_of(study), options)


@cache
def tracker() -> Tracker:
    return Tracker(NAME)


def searching(study: Study, number: int, config: Values | None = None) -> TrialSpec:
    """With our own draw of that number, unless a configuration is given."""
    plan = plan_of(study)
    config = config or config_values(plan.sample_config(number))
    return _trial_spec(plan, f"t{number}", config, search_seed(plan.seed, config), plan.budget.rungs)


def train(study: Study, spec: TrialSpec) -> Generator[tuple[int, float], None, None]:
    """The step and score at each stop. To prune the trial, close this."""
    torch.set_num_threads(1)
    plan, client = plan_of(study), tracker().client
    config = make_config(plan.recipe.config, spec.config)
    trial = plan.recipe.build(config, plan.data, spec.seed, local_device("auto"))
    run = client.create_run(tracker().experiment_id, run_name=spec.trial).info.run_id
    client.log_batch(run, params=[Param(*item) for item in parameters(spec.config)])
    status, metrics = "KILLED", []
    try:
        for step in range(1, spec.stops[-1] + 1):
            terms = trial.step()
            if step % spec.log_every == 0:
                metrics += _metrics(terms.items(), step)
            if step in spec.stops:
                score = trial.score("validation")
                metrics += _metrics(((f"validation_{name}", value) for name, value in score.metrics.items()), step)
                client.log_batch(run, metrics)
                metrics = []
                if step == spec.stops[-1]:
                    status = "FINISHED"
                    save_checkpoint(sweep_folder(NAME), spec.trial, step, trial.state())
                    save_score(sweep_folder(NAME), spec.trial, "validation", score)
                yield step, score.metrics[plan.objective.name]
    finally:
        client.set_terminated(run, status)


def train_to_the_end(study: Study, spec: TrialSpec) -> float:
    *_, (_, score) = train(study, spec)
    return score


def conclude(study: Study, reached: dict[int, tuple[int, float]], train_all: Callable[[list], Iterable[float]]) -> None:
    """`reached` has each search trial's last step and score. `train_all` runs `train_to_the_end` on every device."""
    plan, budget = plan_of(study), plan_of(study).budget
    leaders = sorted(reached, key=reached.__getitem__, reverse=True)[: budget.finalists]
    configs = {f"t{number}": searching(study, number).config for number in leaders} | {PAPER: plan.paper_values or {}}
    seeds = {
        name: [
            _trial_spec(plan, f"{name}-seed{number}", config, confirmation_seed(plan.seed, number), [budget.steps])
            for number in range(budget.seeds)
        ]
        for name, config in configs.items()
    }
    trials = [trial for group in seeds.values() for trial in group]
    scores = dict(zip((trial.trial for trial in trials), train_all(trials), strict=True))
    winner = max(seeds.values(), key=lambda group: fmean(scores[trial.trial] for trial in group))
    median = sorted(winner, key=lambda trial: scores[trial.trial])[(len(winner) - 1) // 2]
    _test_and_register(plan, {WINNER_ROW: winner, MODEL_ROW: [median], PAPER_ROW: seeds[PAPER]}, scores[median.trial])


def _test_and_register(plan: Plan, rows: dict[str, list[TrialSpec]], validation: float) -> None:
    folder, client, (model,) = sweep_folder(NAME), tracker().client, rows[MODEL_ROW]
    rows = {name: [replace(t, checkpoint=plan.budget.steps) for t in seeds] for name, seeds in rows.items()}
    context = WorkerContext(
        plan.recipe, plan.data, plan.objective, folder, "auto", Placement(1, torch.cuda.device_count())
    )
    run = client.create_run(tracker().experiment_id, run_name=NAME).info
    client.log_dict(
        run.run_id, {split: score_rows(context, split, rows) for split in ("validation", "test")}, "rows.json"
    )
    export_on(context, rows[MODEL_ROW][0], validation)
    client.log_artifacts(run.run_id, str(model_folder(folder, model.trial)), "model")
    client.create_registered_model(NAME)
    version = client.create_model_version(NAME, f"{run.artifact_uri}/model", run.run_id, {"validation": validation})
    client.set_registered_model_alias(NAME, "champion", version.version)


def _trial_spec(plan: Plan, name: str, config: Values, seed: int, stops: Sequence[int]) -> TrialSpec:
    return TrialSpec(name, config, seed, 0, list(stops), log_interval(plan.budget.rungs))


def _metrics(values: Iterable[tuple[str, Any]], step: int) -> list[Metric]:
    return [Metric(name, float(value), milliseconds(time.time()), step) for name, value in values]
