"""The finalists' exact scores, each beside that of its own network before any training."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from medsweep.driver.live import LiveView
from medsweep.driver.pool import Pool
from medsweep.journal.facts import PAPER, Measured, finite_metrics
from medsweep.journal.lease import Progress
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.space.configs import make_config
from medsweep.storage.results import save_figures
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext

Scored = Literal["validation", "test"]


@dataclass
class _Job:
    """Trials with one encoder and seed were the same network untrained, and share that job."""

    split: Scored
    untrained: bool
    trials: list[TrialRecord] = field(default_factory=list)


def measure_finalists(plan: Plan, journal: Journal, pool: Pool, progress: Progress) -> None:
    state, rows = journal.state, plan.budget.exact_rows
    sizes = dict.fromkeys(name for objective in plan.recipe.objectives for name in objective.compared_at)

    def record(job: _Job, metrics: dict[str, float]) -> None:
        for trial in job.trials:
            if not trial.measured(job.split, rows, job.untrained):
                size = {name: trial.drawn.config[name] for name in sizes}
                journal.append(Measured(trial.id, job.split, rows, job.untrained, metrics, size))

    missing = []
    for job in _jobs(plan, state):
        if known := next(filter(None, (trial.measured(job.split, rows, job.untrained) for trial in job.trials)), None):
            record(job, known.metrics)
        else:
            missing.append(job)
    if not missing:
        return

    rungs, finished = state.created.identity["rungs"], 0
    cases = [(TrialSpec.of(job.trials[0], rungs), job.split, rows, job.untrained) for job in missing]
    with LiveView() as view:

        def on_poll() -> None:
            journal.check_still_driving()
            progress["line"] = f"Exact scores from up to {rows:,} rows: {finished} of {len(missing)} done"
            if view.is_due():
                view.show_line(progress["line"])

        for number, metrics in pool.map(_measure, cases, on_poll):
            record(missing[number], metrics)
            finished += 1


def trials_to_measure(plan: Plan, state: SweepState) -> list[TrialRecord]:
    """Those whose trained weights still lack exact scores."""
    rows = plan.budget.exact_rows
    trained = [job for job in _jobs(plan, state) if not job.untrained] if rows else []
    return [job.trials[0] for job in trained if not job.trials[0].measured(job.split, rows, untrained=False)]


def _jobs(plan: Plan, state: SweepState) -> list[_Job]:
    assert plan.recipe.exact and state.chosen
    jobs: dict[Hashable, _Job] = {}
    for candidate, seeds in Ranking(state).finalists(plan.budget.finalists).items():
        is_tested = plan.test and candidate in (state.chosen.candidate, PAPER)
        splits: list[Scored] = ["validation", "test"] if is_tested else ["validation"]
        for trial in seeds:
            network = plan.recipe.exact.untrained_key(make_config(plan.recipe.config, trial.drawn.config))
            for split in splits:
                jobs[split, trial.id] = _Job(split, False, [trial])
                jobs.setdefault((split, network, trial.drawn.seed), _Job(split, True)).trials.append(trial)
    return list(jobs.values())


def _measure(context: WorkerContext, trial: TrialSpec, split: Scored, rows: int, untrained: bool) -> dict[str, float]:
    assert context.recipe.exact
    findings = context.recipe.exact.measure(
        context.untrained(trial) if untrained else context.trained(trial), split, rows
    )
    if not untrained:
        save_figures(context.sweep, trial.trial, {f"{name}_{split}_{rows}": f for name, f in findings.figures.items()})
    return finite_metrics(findings.metrics)
